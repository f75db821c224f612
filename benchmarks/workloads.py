"""The jobs that ``everything.py`` times. Each family takes a number of rows, and writes its files where it runs."""

import compileall
import gzip
import json
import os
import pickle
import shutil
import struct
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import dimod
import duckdb
import numpy as np
import pandas as pd
import safetensors.torch
import scipy.sparse
import torch
from classic import their_rbf
from dwave.samplers import SimulatedAnnealingSampler
from PIL import Image
from rbm_speed import half_on
from sklearn import datasets, linear_model, neural_network
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

import boltzkit as bk
from boltzkit.estimators.vision.picture_rows import PictureInputs
from boltzkit.io.data import read_data, write_data, write_filled
from boltzkit.io.problems import read_problem
from boltzkit.kernels.deep.draws import N_DRAWS

USUAL_ROWS = 2000
PASSES, BATCH, WIDTH, LAYERS = 2, 100, 200, (128, 64)
LOOP = {"n_iter": PASSES, "batch_size": BATCH}
PEER_NAMES = {"Pipeline": "k-means, ridge", "StackedRBMs": "BernoulliRBM, MLP", "PlainTorch": "plain PyTorch"}
SWEEPS = 1000  # a chain's burn-in, where the peer has no way to sample but its Gibbs step


class Job(NamedTuple):
    name: str
    ours: Callable | None
    peer_name: str = ""
    peer: Callable | None = None
    line: str | None = None  # the same job on the command line
    grows: bool = True  # with the number of rows


def binary(n_rows, width=WIDTH):
    return half_on(n_rows, width)


def numbers(n_rows):
    X, y = datasets.make_classification(n_rows, WIDTH, n_informative=20, n_classes=5, random_state=1)
    return X.astype(np.float32), y


def amounts(n_rows):
    X, y = datasets.make_friedman1(n_rows, 20, noise=1, random_state=1)
    return X.astype(np.float32), y


def bits(n_rows):
    X = binary(n_rows)
    return X, (X[:, :3] @ [1, 2, 4]).astype(int)


def words(n_rows, n_words=10_000, length=60):
    """Counts by Zipf's law. Each of five classes has its own order of the words."""
    random = np.random.default_rng(1)
    y, ranks = random.integers(5, size=n_rows), (n_words ** random.random((n_rows, length))).astype(np.int32)
    places = (
        np.repeat(np.arange(n_rows, dtype=np.int32), length),
        (ranks + y[:, None]).astype(np.int32).ravel() % n_words,
    )
    return scipy.sparse.csr_matrix((np.ones(ranks.size, np.float32), places), (n_rows, n_words)), y


def pictures(shape, n_rows):
    random = np.random.default_rng(1)
    return random.random((n_rows, *shape), np.float32), np.arange(n_rows) % 10


def mixed(n_rows):
    """Four columns each of measurements, counts and labels, which share two causes. A tenth of the cells are gaps."""
    random = np.random.default_rng(1)
    z = random.normal(size=(n_rows, 2)) @ random.normal(size=(2, 12)) + random.normal(size=(n_rows, 12))
    names = np.array(["north", "east", "south", "west", "centre"])
    columns = [*(50 + 10 * z[:, :4]).round(2).T, *np.exp(z[:, 4:8] / 2).round().T, *names[z[:, 8:].astype(int) % 5].T]
    frame = pd.DataFrame(dict(zip("abcdefghijkl", columns, strict=True)))
    return frame.mask(random.random(frame.shape) < 0.1)


def with_gaps(X):
    return np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.float32("nan"), X)


def stored(rows, name):
    path = name + (".csv" if hasattr(rows, "columns") else ".npz" if scipy.sparse.issparse(rows) else ".npy")
    write_data(rows, Path(path))
    return path


def products(n_rows, sizes, times=1):
    """The name and the work of multiplying that many rows through layers of these sizes, so many times."""
    pairs = [(np.ones((n_rows, a), "f4"), np.ones((a, b), "f4")) for a, b in pairwise(sizes)]

    def work():
        for _ in range(times):
            for rows, weights in pairs:
                rows @ weights

    return f"products x {times}", work


def fit_line(cli_name, settings, data):
    options = " ".join(f"--set {key}={json.dumps(value).replace(' ', '')}" for key, value in settings.items())
    return f"fit {data} --model {cli_name} {options} -o fitted.safetensors"


def keeping(model, data, exports=True, grows=False):
    """Saves the model for the commands, and returns the jobs of saving, loading, reporting and exporting it."""
    saves = partial(model.save, "model"), lambda: Path("pickle").write_bytes(pickle.dumps(model))
    loads = partial(bk.load, "model"), lambda: pickle.loads(Path("pickle").read_bytes())
    for save in saves:
        save()
    jobs = [Job(name, ours, "pickle", peer, grows=grows) for name, (ours, peer) in (("save", saves), ("load", loads))]
    if data:
        jobs.append(Job("report", None, line=f"report model {data} -o report.html"))
    if exports:
        line = "export model -o model.onnx"
        jobs.append(Job("export", None, "torch.onnx, 2 layers", export_two_layers, line, grows))
    return jobs


def large_model(make_model, n_rows):
    """Of 1,000 inputs, and as many hidden units as other jobs have rows."""
    X = binary(10, 1000)
    return keeping(make_model(n_rows).fit(X, X[:, 0]), None, grows=True)


def export_two_layers():
    network = torch.nn.Sequential(torch.nn.Linear(WIDTH, 128), torch.nn.ReLU(), torch.nn.Linear(128, 5)).eval()
    torch.onnx.export(network, (torch.ones(2, WIDTH),), "peer.onnx", dynamic_shapes=[{0: "rows"}], verbose=False)


def their_rbms(sizes):
    return [neural_network.BernoulliRBM(size, learning_rate=0.05, random_state=0, **LOOP) for size in sizes]


def generative(cli_name, make_data, settings, sizes, preparation=()):
    """Beside scikit-learn's RBMs, stacked if there are several. Every size asks the model of the usual size."""
    ours = getattr(bk, cli_name.upper())(random_state=0, **settings)
    theirs, name = make_pipeline(*preparation, *their_rbms(sizes)), "BernoulliRBM"
    numeric = (lambda rows: rows.select_dtypes("number")) if preparation else np.asarray

    @cache
    def fitted():
        X = make_data(USUAL_ROWS)
        return clone(ours).fit(X), clone(theirs).fit(X), KNNImputer().fit(numeric(X))

    def family(n_rows):
        X, (model, peer, neighbours), n_samples = make_data(n_rows), fitted(), n_rows // 50
        data, gaps = stored(X, "data"), X[: n_rows // 10] if preparation else with_gaps(X[: n_rows // 10])

        def their_chains():
            states = np.zeros((n_samples, peer[-1].n_features_in_), np.float32)
            for _ in range(SWEEPS):
                states = peer[-1].gibbs(states).astype(np.float32)

        yield Job("fit", partial(ours.fit, X), name, partial(theirs.fit, X), fit_line(cli_name, settings, data))
        kept = keeping(model, data, exports=cli_name != "dbm")
        line = f"transform model {data} -o out.npy"
        yield Job("transform", partial(model.transform, X), name, partial(peer.transform, X), line)
        line = f"sample model -n {n_samples} -o out.csv"
        yield Job("sample", partial(model.sample, n_samples), f"{SWEEPS:,} Gibbs steps", their_chains, line)
        line, fill = f"impute model {stored(gaps, 'gaps')} -o out.csv", partial(neighbours.transform, numeric(gaps))
        yield Job("impute", partial(model.impute, gaps), "KNNImputer", fill, line)
        yardstick = "pseudo-likelihood", partial(peer.score_samples, X)
        yardstick = yardstick if len(sizes) == 1 else products(n_rows, [WIDTH, *sizes], N_DRAWS)
        yield Job("score", partial(model.score_samples, X), *yardstick, f"score model {data}")
        yield from kept

    return family


def supervised(cli_name, cls, settings, make_data, make_peer, n_rows, keeps=True):
    X, y = make_data(n_rows)
    model, peer = cls(random_state=0, **settings), make_peer()
    name = PEER_NAMES.get(type(peer).__name__, type(peer).__name__)
    data, labels = stored(X, "data"), "--labels " + stored(y[:, None], "labels")
    line = fit_line(cli_name, settings, f"{data} {labels}")
    yield Job("fit", lambda: model.fit(X, y), name, lambda: peer.fit(X, y), line)
    kept = keeping(model, f"{data} {labels}", exports=settings.get("head") != "gp")
    yield Job("predict", lambda: model.predict(X), name, lambda: peer.predict(X), f"predict model {data} -o out.npy")
    yield from kept if keeps else ()


def their_mlp(cls=neural_network.MLPClassifier):
    return cls(hidden_layer_sizes=LAYERS, max_iter=PASSES, batch_size=BATCH, random_state=0)


def their_perceptron():
    return linear_model.Perceptron(max_iter=5, tol=None)


class StackedRBMs:
    """What scikit-learn's parts give for pretraining and then backpropagation, though it cannot join them."""

    def __init__(self, cls=neural_network.MLPClassifier):
        self.rbms, self.mlp = make_pipeline(*their_rbms(LAYERS)), their_mlp(cls)
        self.predict = self.mlp.predict

    def fit(self, X, y):
        self.rbms.fit(X)
        self.mlp.fit(X, y)


class PlainTorch:
    """The same network in the loop of PyTorch's tutorials."""

    def __init__(self, make_network):
        self.network = make_network()

    def fit(self, X, y):
        optimizer = torch.optim.AdamW(self.network.train().parameters())
        for _ in range(PASSES):
            for rows in torch.randperm(len(X)).split(BATCH):
                optimizer.zero_grad()
                outputs = self.network(torch.from_numpy(X)[rows])
                torch.nn.functional.cross_entropy(outputs, torch.from_numpy(y)[rows]).backward()
                optimizer.step()

    @torch.no_grad()
    def predict(self, X):
        return torch.cat([self.network.eval()(rows).argmax(1) for rows in torch.from_numpy(X).split(BATCH)])


def convolutional(name, make_network, shape, rows_per_picture, n_rows, keeps=False):
    cls, data, peer = partial(bk.ImageClassifier, name), partial(pictures, shape), partial(PlainTorch, make_network)
    n_pictures = max(n_rows // rows_per_picture, 20 if keeps else 2)
    return supervised(name, cls, LOOP | {"augmentation": None}, data, peer, n_pictures, keeps)


def machine(n_rows, width=32, n_hidden=8, n_updates=20):
    X, settings = binary(n_rows, width), {"n_components": n_hidden, "n_iter": n_updates}
    model, data, gaps = bk.BoltzmannMachine(random_state=0, **settings), stored(X, "data"), with_gaps(X[: n_rows // 10])
    sweeps, n_samples = partial(products, sizes=[width + n_hidden] * 2), n_rows // 50
    yield Job("fit", lambda: model.fit(X), *sweeps(n_rows, times=3 * n_updates), fit_line("bm", settings, data))
    kept = keeping(model, data, exports=False)
    model.log_partition()  # once for each model, so only the command below counts it
    sums = partial(products, sizes=[n_hidden, 2**n_hidden])  # over all hidden states
    yield Job("transform", lambda: model.transform(X), *sums(n_rows), f"transform model {data} -o out.npy")
    yield Job("score", lambda: model.score_samples(X), *sums(n_rows), f"score model {data}")
    yield Job(
        "sample", lambda: model.sample(n_samples), *sweeps(n_samples, times=SWEEPS), f"sample model -n {n_samples}"
    )
    line = f"impute model {stored(gaps, 'gaps')} -o out.npy"
    yield Job("impute", lambda: model.impute(gaps), *sweeps(len(gaps), times=SWEEPS), line)
    yield Job("recall", lambda: model.recall(X[: n_rows // 10]), *sweeps(len(gaps), times=100))
    yield from kept


def associator(n_rows):
    X, model, peer = binary(n_rows, 20), bk.BoltzmannAssociator(4, n_iter=20, random_state=0), their_mlp()
    X, Y = X[:, :16], X[:, 16:].astype(int)
    yield Job("fit", lambda: model.fit(X, Y), "MLPClassifier", lambda: peer.fit(X, Y))
    yield Job("predict", lambda: model.predict(X), "MLPClassifier", lambda: peer.predict(X))


def hopfield(n_rows):
    X, model = binary(n_rows), bk.Hopfield(random_state=0)
    yield Job("fit", lambda: model.fit(X), *products(n_rows, [WIDTH, WIDTH]))
    yield Job("recall", lambda: model.recall(X), *products(n_rows, [WIDTH, WIDTH], 10))
    yield from keeping(model, None, exports=False)


def detector(n_rows):
    """On a ResNet-18 with random weights, which take as long as any others."""
    backbone, random, n_pictures = bk.nets.ResNet(18).eval(), np.random.default_rng(1), -(-n_rows // 2000)
    safetensors.torch.save_file(backbone.state_dict(), "model.safetensors")
    config = {"architecture": "resnet18", "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}
    Path("config.json").write_text(json.dumps(config))
    scenes = list(random.integers(256, size=(n_pictures, 12, 16, 3), dtype=np.uint8).repeat(16, 1).repeat(16, 2))
    model = bk.RCNN(".", n_proposals=50, n_iter=PASSES, random_state=0)

    @torch.no_grad()
    def regions():
        for _ in scenes:
            backbone(torch.ones(model.n_proposals, 3, model.warp_size, model.warp_size))

    boxes = [([[32, 32, 96, 112]], ["tile"])] * n_pictures
    yield Job("fit", lambda: model.fit(scenes, boxes), "ResNet on the regions", regions)
    yield Job("predict", lambda: model.predict(scenes), "ResNet on the regions", regions)
    yield from keeping(model, None, exports=False)


def spin_glass(n_spins):
    """Each spin is joined to the next and to two others, by couplings of ±1."""
    random, spins = np.random.default_rng(1), np.arange(n_spins)
    edges = [(a, (a + step) % n_spins, random.choice([-1, 1])) for step in (1, int(n_spins**0.5)) for a in spins]
    Path("graph.txt").write_text(f"{n_spins} {len(edges)}\n" + "".join(f"{a + 1} {b + 1} {w}\n" for a, b, w in edges))
    return dimod.BQM.from_ising({}, {(int(a), int(b)): w for a, b, w in edges})


def annealer(n_rows):
    bqm = spin_glass(n_rows // 10)
    for name, n_reads in (("solve", 16), ("one-read solve", 1)):
        ours, peer = (partial(cls().sample, bqm, num_reads=n_reads) for cls in (bk.Annealer, SimulatedAnnealingSampler))
        yield Job(name, ours, "dwave-samplers", peer, f"solve graph.txt --reads {n_reads}")


def files(n_rows):
    """Ten times as many rows as the models get."""
    floats = pd.DataFrame(np.random.default_rng(1).normal(size=(10 * n_rows, 12)), columns=list("abcdefghijkl"))
    for name, frame in (("mixed", mixed(10 * n_rows)), ("floats", floats)):
        path = Path(stored(frame, name))
        yield Job(f"{name} CSV read", partial(read_data, path), "pandas", partial(pd.read_csv, path))
        peer = partial(frame.to_csv, "out.csv", index=False)
        yield Job(f"{name} CSV write", partial(write_data, frame, Path("out.csv")), "pandas", peer)
    write_data(floats, path := Path("floats.parquet"))
    yield Job("Parquet read", partial(read_data, path), "DuckDB", lambda: duckdb.read_parquet(str(path)).df())


def other_files(n_rows):
    """Other ways to save a table, and the other formats."""
    frame, pixels = mixed(10 * n_rows), (255 * binary(n_rows, 784)).astype(np.uint8)
    text = Path(stored(frame, "mixed")).read_bytes()
    for name, content, settings in (
        ("gzip.csv.gz", gzip.compress(text, 1), {}),
        ("semicolons.csv", text.replace(b",", b";").replace(b".", b","), {"sep": ";", "decimal": ","}),
        ("titled.csv", b"Sales\n\n" + text, {"skiprows": 2}),
    ):
        (path := Path(name)).write_bytes(content)
        peer = partial(pd.read_csv, path, **settings)
        yield Job(f"{name.split('.')[0]} CSV read", partial(read_data, path), "pandas", peer)
    source, target, first = Path("mixed.csv"), Path("out.csv"), frame.bfill().iloc[0]

    def fill():
        dataset = read_data(source)
        write_filled(dataset, source, dataset.rows.fillna(first), target, None)

    yield Job("CSV fill", fill, "pandas", lambda: pd.read_csv(source).fillna(first).to_csv(target, index=False))
    write_data(frame[: n_rows // 2], book := Path("table.xlsx"))
    yield Job("Excel read", partial(read_data, book), "pandas", partial(pd.read_excel, book))
    write_data(pixels, npy := Path("a.npy"))
    yield Job("NPY read and sum", lambda: read_data(npy).rows.sum(), "NumPy", lambda: np.load(npy).sum())
    write_data(pixels, npz := Path("a.npz"))
    yield Job("NPZ read", partial(read_data, npz), "NumPy", lambda: np.load(npz)["data"])
    (idx := Path("a.idx.gz")).write_bytes(
        gzip.compress(struct.pack(">HBB2I", 0, 8, 2, *pixels.shape) + pixels.tobytes(), 1)
    )
    yield Job("IDX read", partial(read_data, idx), "gzip", lambda: gzip.decompress(idx.read_bytes()))
    edges = np.random.default_rng(1).integers(1, n_rows + 1, (10 * n_rows, 3))
    np.savetxt("gset.txt", edges, "%d", header=f"{n_rows} {len(edges)}", comments="")

    def their_graph():
        i, j, weights = (table := np.loadtxt("gset.txt", skiprows=1))[table[:, 0] != table[:, 1]].T
        couplings = i.astype(int) - 1, j.astype(int) - 1, weights
        return dimod.BinaryQuadraticModel.from_numpy_vectors(np.zeros(n_rows), couplings, 0, "SPIN")

    yield Job("Gset read", partial(read_problem, "gset.txt"), "np.loadtxt, dimod", their_graph)
    for number, row in enumerate(pixels[: n_rows // 4]):
        (folder := Path(f"pictures{n_rows}", str(number % 5))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(row.reshape(28, 28)).save(folder / f"{number}.png")
    yield Job(
        "picture folder read",
        lambda: PictureInputs.learn(folder.parent).read(np.arange(n_rows // 4)),
        "Pillow",
        lambda: np.stack([np.asarray(Image.open(path), "f4") for path in sorted(folder.parent.glob("*/*"))]),
    )


def start_up():
    """From a copy of the package as pip leaves it, with its bytecode. Each line begins with no compiled kernel."""
    shutil.copytree(Path(bk.__file__).parent, "boltzkit", ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir("boltzkit", quiet=1)

    def python(*arguments, cache="peer"):
        environment = os.environ | {name: str(Path(cache).resolve()) for name in ("NUMBA_CACHE_DIR", "MPLCONFIGDIR")}
        return partial(subprocess.run, [sys.executable, *arguments], env=environment, capture_output=True, check=True)

    def importing(module):
        return f"`import {module}`", python("-c", f"import {module}")

    spin_glass(10)
    data, frame = stored(binary(100), "data"), stored(mixed(100), "table")
    lines = {
        "--help": importing("typer"),
        "solve graph.txt": importing("dwave.samplers"),
        f"fit {data} --n-iter 2 -o model": importing("sklearn.neural_network"),
        f"fit {frame} --target l --n-iter 2 -o model": importing("torch, sklearn.neural_network"),
        "demo": ("", None),
    }
    for number, (line, peer) in enumerate(lines.items()):
        yield f"`{line}`", python("-m", "boltzkit", *line.split(), cache=f"cache{number}"), *peer
    fit = f"import numpy, {{0}}; {{0}}.{{1}}(n_iter=2).fit(numpy.load('{data}'))".format
    ours, theirs = python("-c", fit("boltzkit", "RBM"), cache="cache"), fit("sklearn.neural_network", "BernoulliRBM")
    yield "A script that fits an RBM", ours, "the same with BernoulliRBM", python("-c", theirs)


PCD = LOOP | {"algorithm": "pcd", "gibbs_steps": 1, "learning_rate": 0.05}
LAYERED = LOOP | {"hidden_layer_sizes": LAYERS}
PRETRAINED = LAYERED | {"pretrain_iter": PASSES}
ENCODER = make_column_transformer(
    (make_pipeline(SimpleImputer(), MinMaxScaler()), make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(sparse_output=False, handle_unknown="ignore"),
)
FAMILIES = {
    "RBM": generative("rbm", binary, PCD | {"n_components": LAYERS[0]}, LAYERS[:1]),
    "Table": generative("rbm", mixed, LOOP | {"n_components": 32}, [32], [ENCODER]),
    "DBN": generative("dbn", binary, PCD | LAYERED | {"up_down_iter": 0}, LAYERS),
    "DBM": generative("dbm", binary, PRETRAINED, LAYERS),
    "BoltzmannMachine": machine,
    "BoltzmannAssociator": associator,
    "Hopfield": hopfield,
    "Annealer": annealer,
    "Perceptron": partial(supervised, "perceptron", bk.Perceptron, {"n_iter": 5}, numbers, their_perceptron),
    "SparsePerceptron": partial(
        supervised, "perceptron", bk.Perceptron, {"n_iter": 5}, words, their_perceptron, keeps=False
    ),
    "MLP": partial(supervised, "mlp", bk.MLPClassifier, LAYERED, numbers, their_mlp),
    "SparseMLP": partial(supervised, "mlp", bk.MLPClassifier, LAYERED, words, their_mlp, keeps=False),
    "RBF": partial(supervised, "rbf", bk.RBFClassifier, {"n_centers": 100}, numbers, partial(their_rbf, 100)),
    "DBNClassifier": partial(supervised, "dbn", bk.DBNClassifier, PRETRAINED, bits, StackedRBMs),
    "DBMClassifier": partial(supervised, "dbm", bk.DBMClassifier, PRETRAINED, bits, StackedRBMs),
    "DBNRegressor": partial(
        supervised,
        "dbn",
        bk.DBNRegressor,
        PRETRAINED | {"head": "gp"},
        amounts,
        partial(StackedRBMs, neural_network.MLPRegressor),
    ),
    "LeNet5": partial(convolutional, "lenet5", bk.nets.LeNet5, (1, 32, 32), 4, keeps=True),
    "MultiColumn": partial(
        convolutional, "multicolumn", partial(bk.nets.MultiColumn, 5, activation="relu", widths=[None]), (1, 28, 28), 20
    ),
    "ResNet20": partial(convolutional, "resnet20", partial(bk.nets.ResNet, 20), (3, 32, 32), 40),
    "ResNet18": partial(convolutional, "resnet18", partial(bk.nets.ResNet, 18, 10), (3, 64, 64), 100),
    "AlexNet": partial(convolutional, "alexnet", partial(bk.nets.AlexNet, 10), (3, 224, 224), 200),
    "RCNN": detector,
    "LargeRBM": partial(large_model, partial(bk.RBM, n_iter=1)),
    "LargeMLP": partial(large_model, lambda width: bk.MLPClassifier((width,), n_iter=1)),
    "Files": files,
    "OtherFiles": other_files,
}
