"""The notebook display of a value that one line of text describes."""

from html import escape


class OneLiner:
    """Shows `repr` in a notebook: its first sentence in bold, and in red if it is not reliable."""

    def _repr_html_(self) -> str:
        title, _, rest = repr(self).partition(". ")
        colour = "#0072B2" if getattr(self, "reliable", True) else "#D55E00"
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="border-left:3px solid {colour};'
            f'padding:.2em .9em;margin:.3em 0;max-width:60em"><strong>{escape(title)}</strong>'
            f'<div style="opacity:.75">{escape(rest)}</div></div>'
        )
