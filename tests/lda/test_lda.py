"""Topics against enumeration and known truths."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from checks import assert_evidence, assert_mean
from scipy import sparse, stats
from scipy.special import gammaln, logsumexp

import bayesmodels as bm
from bayesmodels.engines.base import Budget
from bayesmodels.families.topics.held_out import cross_validate

pytestmark = pytest.mark.xdist_group("lda")

TINY = np.array([[3, 1, 0], [0, 1, 2], [0, 0, 0]])
WORDS = [f"w{i}" for i in range(60)]
TRUTH = np.random.default_rng(0).dirichlet(np.full(60, 0.1), 3)


def corpus(documents, seed=0):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet([0.6, 0.3, 0.15], documents)
    return sparse.csr_matrix(rng.multinomial(40, shares @ TRUTH)), shares


def enumerated(counts, k):
    """The log evidence and the mean word concentration: every assignment, on grids of the priors."""
    cells = np.repeat(np.argwhere(counts >= 0), counts.ravel(), axis=0)
    assigned = np.eye(k)[np.array(list(product(range(k), repeat=len(cells))))]
    by_document, by_word = (np.eye(n)[cells[:, i]].T @ assigned for i, n in enumerate(counts.shape))
    alpha = stats.gamma.ppf((np.arange(16) + 0.5) / 16, 2, scale=1 / 2)
    alpha = np.array(list(product(alpha, repeat=k)))[:, None, None]
    beta = stats.gamma.ppf((np.arange(200) + 0.5) / 200, 1)

    def log_polya(concentrations, tallies):
        total = concentrations.sum(axis=-1)
        each = (gammaln(concentrations + tallies) - gammaln(concentrations)).sum(axis=-1)
        return (each + gammaln(total) - gammaln(total + tallies.sum(axis=-1))).sum(axis=-1)

    logs = logsumexp(log_polya(alpha, by_document), axis=0, b=1 / len(alpha))
    logs = logs + log_polya(beta[:, None, None, None] * np.ones(counts.shape[1]), by_word.mT)
    logs = logsumexp(logs, axis=1)
    orderings = gammaln(counts.sum(axis=1) + 1).sum() - gammaln(counts + 1).sum()
    return logsumexp(logs, b=1 / len(beta)) + orderings, np.exp(logs - logsumexp(logs)) @ beta


@pytest.mark.parametrize("k", [1, 2])
def test_evidence_posterior_and_held_out_probability_agree_with_enumeration(k):
    fit, (log, beta) = bm.lda.fit(TINY, k, random_seed=0), enumerated(TINY, k)
    assert_evidence(fit.evidence(target_se=0.01), log, 0.003)
    assert_mean(fit.draws["word_concentration"], beta, fit.diagnostics.ess_bulk)
    ratio = enumerated(np.vstack([TINY, [2, 0, 1]]), k)[0] - log
    # Over draws the probability varies by under half of itself, and 2,000 of them are effective.
    assert fit.log_predictive([2, 0, 1]).item() == pytest.approx(ratio, abs=0.04)


def test_a_documents_probability_and_shares_agree_with_quadrature():
    fit, new = bm.lda.fit(corpus(60)[0], 2, method="map"), corpus(5, 1)[0].toarray()
    point = fit.point()
    share = stats.beta.ppf((np.arange(20_000) + 0.5) / 20_000, *point["concentration"])
    chances = np.column_stack([share, 1 - share]) @ point["topics"]
    logs = new @ np.log(chances).T + (gammaln(41) - gammaln(new + 1).sum(axis=1))[:, None]
    total = logsumexp(logs, axis=1)
    # Five errors of 2,000 particles, of which about half are effective at each of a few resamplings.
    np.testing.assert_allclose(fit.log_predictive(new), total - np.log(len(share)), atol=0.3)
    np.testing.assert_allclose(fit.transform(new).T1, np.exp(logs.T - total).T @ share, atol=0.02)


@pytest.fixture(scope="module")
def chosen():
    return bm.lda.fit(corpus(100)[0], vocabulary=WORDS, random_seed=0)


def test_it_finds_k_the_topics_and_the_shares(chosen):
    assert (chosen.k, chosen.diagnostics.ok) == (3, True)
    assert "held-out documents" in repr(chosen)
    assert np.all(np.abs(chosen.point()["topics"] - TRUTH).sum(axis=1) < 0.25)
    assert list(chosen.top_words(1)[1]) == [WORDS[i] for i in TRUTH.argmax(axis=1)]
    assert chosen.stability().stable.all()
    new, shares = corpus(30, 1)
    assert np.abs(chosen.transform(new) - shares).mean(axis=None) < 0.06
    assert chosen.check().ok.all()


def test_a_choice_by_documents_is_saved_and_reported(chosen, tmp_path):
    loaded = bm.load(chosen.save(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(loaded.comparison.table, chosen.comparison.table)
    assert loaded.perplexity(corpus(5, 1)[0]) == chosen.perplexity(corpus(5, 1)[0])
    page = chosen.comparison.to_html(tmp_path / "report.html", sensitivity=False).read_text()
    assert "k=3" in page
    with pytest.raises(bm.EvidenceError, match="out of reach"):
        chosen.evidence()


def test_a_small_corpus_is_judged_by_evidence():
    fit = bm.lda.fit([[6, 4, 0, 0], [0, 0, 5, 5]] * 4, [1, 2], draws=100, random_seed=0)
    assert (fit.k, fit.comparison.by, fit.evidence().method) == (2, "evidence", "annealed")


def test_new_frames_are_matched_by_word(chosen):
    new = corpus(4, 1)[0].toarray() * [[1], [1], [1], [0]]
    frame = pd.DataFrame(new, list("wxyz"), WORDS).loc[:, new.any(axis=0)].iloc[:, ::-1]
    with pytest.warns(bm.DataWarning, match="'novel'"):
        found = chosen.log_predictive(frame.assign(novel=1).astype(pd.SparseDtype(int, 0)))
    np.testing.assert_array_equal(found, chosen.log_predictive(new))
    assert found["z"] == 0


def test_topics_that_the_data_do_not_hold_are_unstable():
    x = np.kron(np.eye(6, dtype=int), np.full((10, 4), 8))  # six themes, to be paired off anyhow
    with pytest.warns(bm.ConvergenceWarning, match="agree about no topic"):
        fit = bm.lda.fit(x, 2, draws=10, chains=8, random_seed=0)
    assert not fit.stability().stable.any()


@pytest.mark.slow
def test_a_corpus_too_large_to_be_dense_keeps_few_draws():
    rng, shape = np.random.default_rng(0), (4000, 100_000)
    cells = rng.integers(shape[0], size=3000), rng.integers(shape[1], size=3000)
    fit = bm.lda.fit(sparse.coo_array((np.ones(3000), cells), shape), 1, random_seed=0)
    assert fit.posterior.shape == (4, 8)
    with pytest.raises(bm.MethodError, match="400,000,000"):
        _ = fit.model


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        (sparse.csr_array(TINY / 2), {}, "1.5 in document 0.*TF-IDF"),
        (TINY - 1, {}, "cannot be negative"),
        (np.where(TINY, TINY, np.nan), {}, r"fillna\(0\)"),
        (["some text", "more text"], {}, "CountVectorizer"),
        (0 * TINY, {}, "some counts above zero"),
        (TINY, {"vocabulary": ["a", "b"]}, "2 words, but counts has 3"),
        (TINY, {"vocabulary": list("aab")}, "repeats 'a'"),
        (TINY, {"vocabulary": set("abc")}, "in the order of the columns"),
        (TINY, {"vocabulary": {"a": 0, "b": 0, "c": 1}}, "its own column number"),
        (TINY, {"prior": {"concentration": 0.1}}, "priors.Gamma"),
        (pd.DataFrame(np.ones((9, 2))).reset_index(), {}, "identifier"),
    ],
)
def test_bad_input_is_named(counts, options, message):
    with pytest.raises(bm.DataError, match=message):
        bm.lda.fit(counts, 2, **options)


def test_a_vectorizers_mapping_names_the_columns():
    fit = bm.lda.fit(TINY, 1, {"c": 2, "a": 0, "b": 1}, method="mle")
    assert fit.top_words(1).to_numpy().item() == "a"
    np.testing.assert_allclose(fit.point()["topics"][0], TINY.sum(axis=0) / 7)


def test_a_chain_that_is_still_climbing_is_flagged_in_the_fit_and_its_folds(monkeypatch):
    monkeypatch.setattr("bayesmodels.families.topics.sampler.MOST_BLOCKS", 1)
    with pytest.warns(bm.ConvergenceWarning, match="still climbing"):
        fit = bm.lda.fit(corpus(40)[0], 1, draws=8, random_seed=0)
    with pytest.warns(bm.ConvergenceWarning, match="fold's chain was still climbing"):
        assert not fit.loo().reliable


def test_topics_on_which_only_some_chains_agree_are_named():
    x = np.kron(np.eye(7, dtype=int), np.full((6, 4), 8))
    x[:6] *= 6  # one large theme, and six small ones to be shared out anyhow
    fit = bm.lda.fit(x, 3, draws=10, chains=8, random_seed=0)
    assert list(fit.stability().stable) == [True, False, False]
    assert "disagree about 'T2', 'T3'" in fit.diagnostics.notes[0]
    assert "disagreed about 2 topics" in fit._finding().sentence


def test_em_that_runs_out_of_steps_is_flagged(monkeypatch):
    monkeypatch.setattr("bayesmodels.families.topics.problem.MOST_EM_STEPS", 2)
    with pytest.warns(bm.ConvergenceWarning, match="EM did not converge"):
        bm.lda.fit(corpus(20)[0], 3, method="mle", random_seed=0)


def test_annealing_that_is_too_short_is_unreliable(monkeypatch):
    monkeypatch.setattr("bayesmodels.families.topics.evidence.BUDGET", Budget(0))
    monkeypatch.setattr("bayesmodels.families.topics.evidence.SCHEDULE_EXPONENT", 100)
    fit = bm.lda.fit([[9, 6, 0, 0], [0, 0, 7, 8]] * 3, 2, draws=10, random_seed=0)
    with pytest.warns(bm.ConvergenceWarning, match="budget was spent"):
        assert not fit.evidence().reliable


def test_a_choice_at_the_largest_size_is_flagged(monkeypatch):
    monkeypatch.setattr("bayesmodels.families.topics.selection.SIZES", (1, 2))
    monkeypatch.setattr("bayesmodels.families.topics.selection.MOST_BY_EVIDENCE", 2)
    for counts in (corpus(60)[0], [[6, 4, 0, 0], [0, 0, 5, 5]] * 3):
        with pytest.warns(bm.ConvergenceWarning, match="largest that was tried, 2"):
            bm.lda.fit(counts, draws=10, random_seed=0)


@pytest.mark.parametrize(("haste", "in_full"), [(0.02, set()), (np.inf, {1, 2, 3})])
def test_sizes_get_full_runs_only_if_haste_could_explain_their_gaps(monkeypatch, haste, in_full):
    run_in_full = set()

    def spy(problem, *arguments, starts):
        if starts is None:
            run_in_full.add(problem.k)
        return cross_validate(problem, *arguments, starts=starts)

    monkeypatch.setattr("bayesmodels.families.topics.selection.cross_validate", spy)
    monkeypatch.setattr("bayesmodels.families.topics.selection.HASTE_NATS_PER_TOKEN", haste)
    fit = bm.lda.fit(corpus(60)[0], [1, 2, 3], draws=8, chains=1, random_seed=0)
    assert (fit.k, run_in_full) == (3, in_full)


def test_a_screened_candidate_is_flagged_but_its_held_out_score_stands(chosen):
    assert not chosen.comparison.fits["k=1"].diagnostics.ok
    assert chosen.comparison.table.reliable.all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.waic(), "WAIC fails"),
        (lambda fit: fit.predict(np.ones(60)), "use transform"),
        (lambda fit: fit.perplexity(np.zeros((1, 60))), "no words"),
        (lambda fit: fit.transform(np.ones((2, 59))), "not fit_transform"),
        (lambda fit: fit.transform(pd.DataFrame({"novel": [1, 2]})), "have no others"),
        (lambda fit: bm.lda.fit([[900, 200], [3, 4]]), "at least 4 documents"),
        (lambda fit: bm.lda.fit([[900, 200]], 1, draws=8).kfold(), "at least two documents"),
    ],
)
def test_what_cannot_be_done_is_refused(chosen, call, message):
    with pytest.raises(bm.BayesModelsError, match=message):
        call(chosen)
