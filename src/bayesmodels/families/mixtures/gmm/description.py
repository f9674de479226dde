"""A mixture in words: its name, its equation, and what a reader should know about its columns."""

from bayesmodels.data.tables.table import Table
from bayesmodels.errors import listing
from bayesmodels.families.mixtures.gmm.coding import Coding
from bayesmodels.families.mixtures.gmm.powers import POWERS
from bayesmodels.families.mixtures.gmm.prior import DF, MixturePrior
from bayesmodels.families.mixtures.gmm.variables import MixtureVariables
from bayesmodels.multivariate.problem import table_notes
from bayesmodels.problem import Description

SEVERAL_PARTITIONS = "The table has several good partitions"
"""How the sampler's note on them starts. A fit repeats it, and the next, among its own notes."""
SLOW_NOTE = (
    "Rows cross slowly between these clusters, so each row was kept out of those in which it has "
    "all but no chance. The intervals may be a little narrow."
)


def describe(
    table: Table,
    coding: Coding,
    variables: MixtureVariables,
    k: int,
    concentration: float,
    prior: MixturePrior,
) -> Description:
    """Describe a mixture of k components."""
    hyperprior, covariance = variables.prior, variables.covariance
    is_t = bool(hyperprior.learned[DF])
    name = f"gmm k={k}"
    parts, clauses = [], [f"weights ~ Dirichlet({concentration:g})"]
    if coding.measured:
        parts.append(
            "StudentT(df, means[c], covariances[c])" if is_t else "Normal(means[c], covariances[c])"
        )
    if coding.categorical:
        parts.append("Π Categorical(probabilities[c])")
        clauses.append(f"each column's probabilities ~ Dirichlet({hyperprior.pseudocount:g})")
    equation = f"row ~ Σ weights[c] {' '.join(parts)}, with k = {k}"
    if covariance != "full":
        name, equation = f"{name} {covariance}", f"{equation} and {covariance} covariances"
    if is_t:
        name = f"{name} student_t"
        clauses.append("df ~ Gamma(2, 0.1), above 1")
    return Description(
        name=name,
        equation="; ".join([equation, *clauses]),
        variables=variables.dims,
        n_parameters=k - 1 + hyperprior.n_parameters(k),
        coords=coordinates(table, coding, k),
        prior=prior,
        notes=(*table_notes(table), *_column_notes(table, coding)),
    )


def coordinates(table: Table, coding: Coding, k: int) -> dict[str, tuple[str, ...] | range]:
    """Return the labels of each dim that the mixture's variables have."""
    features, levels = coding.feature_names(table), coding.level_names(table)
    coords = {
        "component": range(k),
        "feature": features,
        "other_feature": features,
        "level": levels,
    }
    return {dim: labels for dim, labels in coords.items() if len(labels)}  # type: ignore[misc]


def _column_notes(table: Table, coding: Coding) -> list[str]:
    """Say which columns are transformed, and which have heaps."""
    columns, notes = dict(zip(table.columns, coding.columns, strict=True)), []
    by_power = {
        power.words: [name for name, column in columns.items() if column.transform == transform]
        for transform, power in POWERS.items()
    }
    if used := [
        f"the {words} of {listing(names, 12)}" for words, names in by_power.items() if names
    ]:
        notes.append(
            f"To allow for skew, the clusters are found on {', and '.join(used)}. The summary is on "
            "those scales; profiles(), predictions and scores are in the data's units."
        )
    heaps = [
        f"{name!r} at {' and '.join(f'{atom:.12g}' for atom in column.atoms)}"
        for name, column in columns.items()
        if column.is_measured and column.atoms
    ]
    if heaps:
        notes.append(
            f"Each cluster has its own chance of a value that many rows share ({', '.join(heaps)}), "
            "so that no cluster is just that value."
        )
    return notes
