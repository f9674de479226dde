"""The notebook display of a value that one line of text describes."""

from html import escape

RELIABLE_COLOUR = "#0072B2"
"""The blue of Okabe and Ito's palette, which colour-blind readers can tell from its vermilion."""
UNRELIABLE_COLOUR = "#D55E00"
"""The vermilion of that palette."""


class OneLiner:
    """A mixin that shows `repr` in a notebook, with its first sentence in bold.

    A bar at its side turns red if the value has `reliable` set to false.
    """

    def _repr_html_(self) -> str:
        title, _, rest = repr(self).partition(". ")
        colour = RELIABLE_COLOUR if getattr(self, "reliable", True) else UNRELIABLE_COLOUR
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="border-left:3px solid {colour};'
            f'padding:.2em .9em;margin:.3em 0;max-width:60em"><strong>{escape(title)}</strong>'
            f'<div style="opacity:.75">{escape(rest)}</div></div>'
        )
