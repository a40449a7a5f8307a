from cellweave.methods.preprocess.cells import collect_cells
from cellweave.methods.preprocess.params import PreprocessParams
from cellweave.methods.supervised.evaluation import train
from cellweave.methods.supervised.params import SupervisedParams
from cellweave.methods.supervised.prediction_report import sections


def test_no_plots_leaves_out_the_maps_alone(small):
    cells = collect_cells(small, None, None, None, PreprocessParams())
    model = train(cells, SupervisedParams(max_steps=4), 0, "cpu")
    given = cells, model.annotate(), model.classes, 0
    full, bare = (sections(*given, plots=plots) for plots in (True, False))
    assert sum(len(s.figures) for s in bare) < sum(len(s.figures) for s in full)
    assert [s.title for s in bare if s.table is not None] == [
        s.title for s in full if s.table is not None
    ]
