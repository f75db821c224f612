"""The restricted Boltzmann machine."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
import torch
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from boltzkit import team
from boltzkit.estimators.columns.encoding import Encoding, Summary
from boltzkit.estimators.columns.mixed_encoding import COLUMN_TYPES, MixedEncoding, encoding_from_state
from boltzkit.estimators.columns.schema import Schema
from boltzkit.estimators.columns.tables import dense_rows
from boltzkit.estimators.columns.training_rows import TrainingRows, check_weights
from boltzkit.estimators.common.attributes import export_attributes, import_attributes
from boltzkit.estimators.common.resumable import Checkpoint, Moment, Resumable
from boltzkit.estimators.common.settings import AUTO, LOOP_CONSTRAINTS, draw_seed
from boltzkit.estimators.restricted.fitted_rbm import FittedRBM
from boltzkit.kernels.backends import backend_for
from boltzkit.learning.fit import Fit
from boltzkit.learning.parts import learn_part, trainer_for_part
from boltzkit.learning.placement import backend_for_fit
from boltzkit.learning.recipe import MANY_ROWS, Settings
from boltzkit.learning.rows import Feed
from boltzkit.learning.trainer import Trainer
from boltzkit.models.layers import Bipartite
from boltzkit.units.bernoulli import BINARY_VALUES
from boltzkit.units.layer import HIDDEN_UNITS

_STORED = (
    *("components_", "intercept_visible_", "intercept_hidden_", "h_samples_", "n_features_in_", "n_iter_"),
    *("recipe_", "history_", "held_out_rows_"),
    *("_starts", "_checkpoints", "_means", "_n_rows", "_training_seconds", "_fitted_hidden_units", "_paused"),
    "_corrections",
)


def _is_plain(table: Any, summary: Summary, schema: Schema, types: set[str]) -> bool:
    """Whether every column gets one Bernoulli unit."""
    if types == {"auto"}:
        return schema.is_numeric and (scipy.sparse.issparse(table) or summary.suits_bernoulli)
    if "intensity" in types and not (len(types) == 1 and schema.is_numeric):
        raise ValueError("visible_units='intensity' is for tables of numbers alone, without column_types.")
    return schema.is_numeric and types <= {"intensity", *BINARY_VALUES}


class RBM(Resumable, FittedRBM):
    """A restricted Boltzmann machine: p(v, h) is proportional to exp(v'Wh + a'v + b'h).

    Input is an array (also memory-mapped), a SciPy sparse matrix or a raw DataFrame; NaN is a missing cell. Each column
    gets the unit type that suits it. Settings left at ``"auto"`` are chosen from the data, and all others are obeyed
    exactly.

    Parameters
    ----------
    n_components : int or "auto"
        Hidden units.
    learning_rate : float or "auto"
        A number gives plain gradient steps of that size, without penalties or centring unless you ask for them.
        "auto" is Adam on a decaying schedule.
    batch_size : int or "auto"
        Rows in an update, and chains.
    n_iter : int or "auto"
        Passes over all rows. "auto" also tries several penalties on held-out rows, where the data is small enough
        to overfit, records a learning curve, and learns corrections to ``impute`` for a small mixed table.
    algorithm : {"auto", "cd", "pcd", "pt", "ptt"}
        Contrastive divergence, persistent CD, parallel tempering or parallel trajectory tempering. "auto" is persistent
        CD with jumps between modes, blended with CD-1 while the learning rate is automatic.
    gibbs_steps : int or "auto"
        Sweeps of the chains in each update.
    n_temperatures : int or "auto"
        Rungs of the ladder for ``algorithm="pt"``.
    weight_decay, sparsity : float or "auto"
        The gradient of the mean log-likelihood loses ``weight_decay * W``, and ``sparsity * sign(W)`` for binary and
        categorical columns. Setting one, or ``learning_rate``, makes "auto" mean zero.
    centered : bool or "auto"
        Whether gradients are taken with each unit's mean subtracted. The attributes are never centred.
    visible_units : {"auto", "bernoulli", "spin", "intensity"} or a column type
        The type of every numeric column that ``column_types`` does not name. "bernoulli" and "spin" demand values from
        0 to 1, or from -1 to 1; "intensity" takes a value's place in its column's range as a probability. "auto" gives
        Bernoulli units to two-valued tables, values in [0, 1], pictures and sparse matrices.
    column_types : mapping, optional
        From a column's name or position to "binary", "categorical", "ordinal", "continuous" (a Gaussian unit on the
        column's normal scores), "gaussian", "relu" (a Gaussian cut off at zero) or "ignore".
    hidden_units : {"bernoulli", "spin", "gaussian", "relu"}
        "spin" is the same model as "bernoulli", with features from -1 to 1.
    validation_fraction : float
        The share of rows, up to 2,000 of them, that is never trained on and gives ``history_`` a held-out curve.
    max_time : float, optional
        Seconds for ``fit``, compiling aside. The schedule ends by then, so the result depends on the machine's speed.
        Without it, a fit of automatic length takes about 90 seconds at most on two cores.
    random_state : int, RandomState or None
        An integer gives the same model on any number of threads.
    device : str or torch.device
        "cuda" runs the Triton kernels. "auto" takes a GPU only for a very large fit (see docs/gpu.md).
    verbose : bool or int
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_slots)
    intercept_visible_ : ndarray of shape (n_slots,)
    intercept_hidden_ : ndarray of shape (n_components,)
        W', a and b. A binary column or an intensity has one slot, which is 0 or 1 whatever the data's own values; other
        columns have several (see docs/methods.md).
    column_types_ : dict
        Each column's type. Identifiers and free text have "ignore".
    slot_names_ : list of str
        The column of each slot, with its level or the mark of a square.
    h_samples_ : ndarray of shape (n_chains, n_components)
        The hidden states of the training chains.
    n_iter_ : int
        Passes made, rounded up.
    recipe_ : dict
        The settings that training used.
    history_ : list of dict
        Rough mean log-likelihoods during training: ``updates``, ``progress``, ``train`` and perhaps ``held_out``.
    held_out_rows_ : ndarray of int
        The rows that ``validation_fraction`` kept out.

    Examples
    --------
    >>> import numpy as np, boltzkit as bk
    >>> X = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 20, axis=0)
    >>> bk.RBM(random_state=0).fit(X).impute([[1, 1, np.nan, np.nan, 0, 0]])
    array([[1., 1., 1., 0., 0., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = LOOP_CONSTRAINTS | {
        "n_components": [Interval(Integral, 1, 2**20, closed="both"), AUTO],
        "algorithm": [StrOptions({"auto", "cd", "pcd", "pt", "ptt"})],
        "gibbs_steps": [Interval(Integral, 1, 10_000, closed="both"), AUTO],
        "n_temperatures": [Interval(Integral, 2, 1000, closed="both"), AUTO],
        "sparsity": [Interval(Real, 0, None, closed="left"), AUTO],
        "centered": ["boolean", AUTO],
        "visible_units": [StrOptions({"auto", "intensity", *BINARY_VALUES, *COLUMN_TYPES} - {"ignore"})],
        "column_types": [Mapping, None],
        "hidden_units": [StrOptions(set(HIDDEN_UNITS))],
        "validation_fraction": [Interval(Real, 0, 1, closed="left")],
    }
    _summary: Summary | None = None
    _trainer: Trainer | None = None  # between calls of partial_fit
    _trained: list[np.ndarray] | None = None  # that trainer's parameters, to notice a user's edits

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        algorithm: str = "auto",
        gibbs_steps: int | str = "auto",
        n_temperatures: int | str = "auto",
        weight_decay: float | str = "auto",
        sparsity: float | str = "auto",
        centered: bool | str = "auto",
        visible_units: str = "auto",
        column_types: Mapping[Any, str] | None = None,
        hidden_units: str = "bernoulli",
        validation_fraction: float = 0.0,
        max_time: float | None = None,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | int = 0,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.algorithm = algorithm
        self.gibbs_steps = gibbs_steps
        self.n_temperatures = n_temperatures
        self.weight_decay = weight_decay
        self.sparsity = sparsity
        self.centered = centered
        self.visible_units = visible_units
        self.column_types = column_types
        self.hidden_units = hidden_units
        self.validation_fraction = validation_fraction
        self.max_time = max_time
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: None = None, sample_weight: Any = None, *, checkpoint: Checkpoint = None) -> Self:
        """Train from the start. After Ctrl-C the model is usable as it stands, and ``resume`` finishes the fit.

        Parameters
        ----------
        sample_weight : array of shape (n_samples,), optional
            Whole numbers count as repeated rows.
        checkpoint : path, optional
            Where to save the unfinished model every 30 seconds and on Ctrl-C.
        """
        return self._run(self._fitting(X, sample_weight, None), checkpoint)

    def resume(self, X: Any, sample_weight: Any = None, *, checkpoint: Checkpoint = None) -> Self:
        """Finish an interrupted fit on the same data. Unless ``max_time`` is set, it ends as an unbroken one would."""
        return self._run(self._fitting(X, sample_weight, self._interrupted_fit()), checkpoint)

    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """One pass over these rows, going on from the present parameters. Intensities' ranges widen as needed;
        other columns keep the types and categories of the first call.
        """
        settings, fitted = self._settings(), self.__sklearn_is_fitted__()
        rows, learned = self._read(X, sample_weight, reset=not fitted)
        parameters = None
        if fitted:
            self._equilibrium()  # checks arrays that were assigned
            arrays = self._parameter_arrays()
            if settings.n_hidden not in (None, len(arrays[0])):
                raise ValueError(f"n_components is {self.n_components}, but the model has {len(arrays[0])}. Call fit.")
            settings = replace(settings, n_hidden=len(arrays[0]))
            if self._trained is None or not all(map(np.array_equal, self._trained, arrays)):
                parameters = {"weights": arrays[0].T, "visible_bias": arrays[1], "hidden_bias": arrays[2]}
                parameters = {name: np.array(array, np.float32) for name, array in parameters.items()}
        seed, feed = self._seed if self._fitted_encoding else draw_seed(self.random_state), Feed(rows, 0, rows.n_places)
        trainer = trainer_for_part(backend_for(self.device), settings, feed, seed, self._trainer, parameters)
        self._trained = None  # if the pass fails, the next one starts from the attributes
        learn_part(trainer, feed)
        self._publish(trainer, trainer.model, trainer.chains.visible_rows().cpu(), seed, learned)
        self._trainer, self._trained = trainer, [array.copy() for array in self._parameter_arrays()]
        self.n_iter_ = getattr(self, "n_iter_", 0) + 1
        return self

    def _settings(self) -> Settings:
        self._validate_params()
        values = {"n_hidden": self.n_components, "n_passes": self.n_iter}
        values |= {name: getattr(self, name) for name in Settings.__dataclass_fields__ if name not in values}
        plain = {name: np.asarray(value).item() for name, value in values.items()}
        fixed = {name: value for name, value in plain.items() if value != "auto"}
        return Settings(**fixed)

    def _read(self, X: Any, sample_weight: Any, reset: bool) -> tuple[TrainingRows, dict[str, Any]]:
        """The rows, and the attributes that describe their columns. The model changes only in ``_publish``."""
        schema, probe, types = self._schema, BaseEstimator(), [self.visible_units]
        if reset:
            schema, table, types = Schema.learn(probe, X, self.column_types or {}, self.visible_units)
        else:
            table = self._check(X)
        weights = check_weights(sample_weight, table.shape[0])
        summary = Summary.of(table, weights, schema.names)
        encoding: Encoding | MixedEncoding
        if not reset and isinstance(self._fitted_encoding, MixedEncoding):
            encoding = self._fitted_encoding
        elif not reset or _is_plain(table, summary, schema, set(types)):
            summary = summary if reset or self._summary is None else self._summary.merged(summary)
            encoding = Encoding.choose(summary, self.visible_units, schema.names)
        else:
            encoding = MixedEncoding.choose(table, weights, summary, types, schema.names)
        rows = TrainingRows(table, weights, summary, encoding)
        learned = {
            "_schema": schema,
            "_summary": summary,
            "_fitted_encoding": encoding,
            "n_features_in_": table.shape[1],
        }
        if reset or isinstance(encoding, Encoding):
            learned |= {"_means": rows.means, "_n_rows": float(table.shape[0] if weights is None else rows.n_effective)}
        if reset:
            learned["feature_names_in_"] = getattr(probe, "feature_names_in_", None)
        return rows, learned

    @property
    def column_types_(self) -> dict[Any, str]:
        check_is_fitted(self)
        return dict(zip(self._names or range(len(self._encoding.types)), self._encoding.types, strict=True))

    @property
    def slot_names_(self) -> list[str]:
        names, encoding = list(map(str, self.column_types_)), self._encoding
        return names if isinstance(encoding, Encoding) else list(encoding.slot_names(names, self._schema.text))

    def _shares_work(self) -> bool:
        return self.algorithm != "ptt"

    def _fitting(self, X: Any, sample_weight: Any, paused: dict[str, Any] | None) -> Iterator[Moment]:
        self._validate_params()
        rows, learned = self._read(X, sample_weight, reset=True)
        if team.current().size > 1:
            team.current().require_same(data=rows.fingerprint())
        yield from self._fitting_rows(rows, learned, paused)
        if self.n_iter == "auto" and self._n_rows < MANY_ROWS and isinstance(self._encoding, MixedEncoding):
            table = self._check(X)
            weights = check_weights(sample_weight, table.shape[0])
            weights = np.ones(table.shape[0]) if weights is None else weights
            taught = np.setdiff1d(np.flatnonzero(weights), self.held_out_rows_)
            seconds = (self.max_time or np.inf) / 20
            self._learn_corrections(self._encoding, dense_rows(table, taught), weights[taught], seconds)

    def _fitting_rows(
        self, rows: TrainingRows, learned: dict[str, Any], paused: dict[str, Any] | None
    ) -> Iterator[Moment]:
        settings = self._settings()
        if paused and paused["fingerprint"] != rows.fingerprint():
            raise ValueError("Cannot resume: the data is not what the interrupted fit was given.")
        if paused and (changed := [k for k, v in asdict(settings).items() if v != paused["settings"][k]]):
            raise ValueError(f"Cannot resume with other settings than the interrupted fit's: {', '.join(changed)}.")
        seed = self._seed if paused else draw_seed(self.random_state)
        fit = Fit(
            backend_for_fit(self.device, rows, settings),
            rows,
            settings,
            seed,
            paused,
            team.current() if self._shares_work() else team.ALONE,
        )

        def pause() -> None:
            self._publish_fit(fit, learned)
            self._paused = {**fit.state(), "settings": asdict(settings), "fingerprint": rows.fingerprint()}

        yield Moment(fit.stage, fit.progress, pause)
        while not fit.done:
            fit.advance()
            yield Moment(fit.stage, fit.progress, pause)
        self._publish_fit(fit, learned)

    def _publish_fit(self, fit: Fit, learned: dict[str, Any]) -> None:
        trainer = fit.trainer
        self._publish(trainer, fit.model, fit.starts(), fit.seed, learned)
        self._trainer = self._trained = None
        self.history_, self.held_out_rows_ = list(fit.history), fit.held_out.distinct_rows()
        self.n_iter_ = fit.n_passes()

    def _publish(self, trainer: Trainer, model: Bipartite, starts: Any, seed: int, learned: dict[str, Any]) -> None:
        self.__dict__.update(learned, _corrections=None)
        if getattr(self, "feature_names_in_", None) is None:
            self.__dict__.pop("feature_names_in_", None)
        self.components_ = model.backend.read(model.transposed).cpu().numpy()
        self.intercept_visible_ = model.visible_bias.cpu().numpy().copy()
        self.intercept_hidden_ = model.hidden_bias.cpu().numpy().copy()
        self.h_samples_ = trainer.chain_rows("hidden").numpy().astype(np.float32)
        self.recipe_, self._training_seconds = asdict(trainer.recipe), trainer.n_updates * trainer.recipe.update_cost
        self._starts = np.packbits(starts.numpy(), axis=1) if model.visible.is_binary else starts.numpy()
        self._checkpoints, self._fitted_hidden_units, self._paused = trainer.checkpoints(), self.hidden_units, None
        if seed != self._seed or self._trainer is None:
            self._use_seed(seed)

    def _use_seed(self, seed: int) -> None:
        self._seed, self.random_state_ = seed, np.random.RandomState(seed % 2**32)

    def _export_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        is_current = self._trained is not None and all(map(np.array_equal, self._trained, self._parameter_arrays()))
        return export_attributes(self, _STORED) | {
            "schema": self._schema.state(),
            "encoding": self._fitted_encoding and self._fitted_encoding.state(),
            "summary": self._summary and asdict(self._summary),
            "seed": self._seed,
            "trainer": self._trainer.state() if self._trainer and is_current else None,
        }

    def _import_state(self, state: dict[str, Any]) -> Self:
        import_attributes(self, _STORED, state)
        self._schema = Schema.from_state(state["schema"])
        self._fitted_encoding = state["encoding"] and encoding_from_state(state["encoding"])
        self._summary = state["summary"] and Summary(**state["summary"])
        self._use_seed(state["seed"])
        if state["trainer"]:
            self._trainer = Trainer.on_device(self.device, state["trainer"])
            self._trained = [array.copy() for array in self._parameter_arrays()]
        return self
