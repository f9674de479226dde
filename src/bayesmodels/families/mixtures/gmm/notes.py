"""What a reader of a mixture should know about its table."""

from bayesmodels.data.tables.table import Table
from bayesmodels.families.mixtures.ties import ties_note
from bayesmodels.multivariate.problem import missing_note


def notes(table: Table) -> tuple[str, ...]:
    """Note any missing cells, and columns in which one value is so common that it may make a cluster."""
    return missing_note(table) + ties_note(table, "a cluster may be that value rather than a group")
