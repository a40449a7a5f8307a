"""Every model keeps the same contract."""

import numpy as np
import pytest

from cellweave import EDDISPLICE, HVAE, SPLICEVI, VELOVI, InputError, SimCLR
from cellweave.methods.hvae.simulation import simulate_batches
from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.methods.velocity.simulation import simulate_velocity

DATA = {
    HVAE: lambda: simulate_batches(120, 60, n_types=2, n_batches=2),
    SimCLR: lambda: simulate_batches(120, 60, n_types=2, n_batches=2),
    VELOVI: lambda: VELOVI.preprocess(simulate_velocity(120, 30)),
    EDDISPLICE: lambda: simulate_splicing(120, 30, effect=2),
    SPLICEVI: lambda: SPLICEVI.pair(DATA[EDDISPLICE](), DATA[HVAE]()[:100].copy()),
}
VARIATIONAL = [HVAE, VELOVI, EDDISPLICE, SPLICEVI]


def new(kind, **options):
    kind.setup_anndata(adata := DATA[kind]())
    return kind(adata, **options)


def trained(kind, seed=1, **options):
    model = new(kind, seed=seed)
    model.train(device="cpu", **options or {"max_steps": 5})
    return model


@pytest.mark.parametrize("kind", DATA)
def test_nothing_is_given_before_training(kind, tmp_path):
    with pytest.raises(InputError, match="setup_anndata"):
        kind(DATA[kind]())
    with pytest.raises(InputError, match="Unknown parameter 'colour'"):
        new(kind, colour=1)
    model = new(kind)
    assert not model.is_trained and model.history.empty
    for call in (model.get_latent_representation, lambda: model.save(tmp_path)):
        with pytest.raises(InputError, match="not trained"):
            call()


@pytest.mark.parametrize("kind", DATA)
def test_a_trained_model_embeds_moves_and_is_stored(kind, tmp_path):
    model = trained(kind)
    latent = model.get_latent_representation()
    assert model.is_trained and len(model.history) and len(latent) == 120
    np.testing.assert_allclose(
        model.get_latent_representation(None, [7, 2]), latent[[7, 2]], atol=1e-5
    )
    np.testing.assert_array_equal(trained(kind).get_latent_representation(), latent)
    assert not np.allclose(trained(kind, seed=2).get_latent_representation(), latent)

    model.save(tmp_path)
    loaded = kind.load(tmp_path, model.adata[:, ::-1].copy())
    loaded.to_device("cpu")
    assert loaded.device.type == "cpu" and loaded.params == model.params
    assert loaded.record == model.record
    np.testing.assert_allclose(loaded.get_latent_representation(), latent, atol=1e-5)
    with pytest.raises(InputError, match="no device"):
        loaded.to_device(99)


@pytest.mark.parametrize("kind", DATA)
def test_max_epochs_sets_the_length(kind):
    one, three = (trained(kind, max_epochs=n).training_summary["steps"] for n in (1, 3))
    assert one < three


@pytest.mark.parametrize("kind", VARIATIONAL)
def test_training_raises_the_elbo_and_it_agrees_with_the_history(kind):
    brief, longer = trained(kind, max_steps=1), trained(kind, max_steps=60)
    error = longer.get_reconstruction_error()["reconstruction_loss"]
    assert brief.get_elbo() < longer.get_elbo() < -error
    assert -longer.get_elbo() == pytest.approx(longer.history["elbo_train"].iloc[-1], rel=0.15)
    halves = [longer.get_elbo(indices=range(start, 120, 2)) for start in (0, 1)]
    assert np.mean(halves) == pytest.approx(longer.get_elbo(batch_size=17), rel=0.03)


def test_hvae_corrects_genes_that_it_was_not_trained_on():
    adata = simulate_batches(600, 250, n_types=3, n_batches=2)
    adata.var["symbol"] = adata.var_names.str.upper()
    HVAE.setup_anndata(modelled := adata[:, 50:].copy(), markers=[])
    model = HVAE(modelled, max_steps=120)
    model.train(device="cpu")
    genes = adata.var["symbol"].iloc[:51].tolist()
    corrected = model.get_normalized_expression(adata, gene_list=genes).to_numpy()
    raw = 1e4 * adata.X[:, :51].toarray() / modelled.X.sum(1).A
    np.testing.assert_array_equal(corrected[:, 50], model.get_normalized_expression()["gene50"])

    def gaps(values):
        means = np.log1p([values[rows].mean(0) for rows in groups.values()]).reshape(3, 2, -1)
        return np.diff(means, axis=1).mean(0).ravel(), np.diff(means.mean(1), axis=0).ravel()

    groups = dict(sorted(adata.obs.groupby(["label", "batch"]).indices.items()))
    (batch, types), (raw_batch, raw_types) = gaps(corrected), gaps(raw)
    assert batch.std() < 0.25 * raw_batch.std()
    assert np.corrcoef(types, raw_types)[0, 1] > 0.9
    with pytest.raises(InputError, match="have the gene 'GENE0'"):
        model.get_normalized_expression(gene_list=genes[:1])
