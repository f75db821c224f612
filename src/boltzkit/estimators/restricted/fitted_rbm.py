"""What a fitted RBM answers. ``rbm.py`` adds the fitting."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from boltzkit.estimators.columns.encoding import Encoding
from boltzkit.estimators.columns.forms import Form
from boltzkit.estimators.columns.mixed_encoding import MixedEncoding
from boltzkit.estimators.columns.schema import Schema
from boltzkit.estimators.columns.tables import blocks, is_frame
from boltzkit.estimators.columns.training_rows import check_weights
from boltzkit.estimators.common.derived import derived
from boltzkit.estimators.common.settings import draw_seed, seed_for
from boltzkit.estimators.restricted.corrections import Correction, learn_corrections, shifts_of
from boltzkit.evaluation.equilibrium import Equilibrium
from boltzkit.evaluation.likelihood import log_probabilities
from boltzkit.evaluation.mixing import Mixing, measure_mixing
from boltzkit.evaluation.partition import LogPartition
from boltzkit.evaluation.surprise import surprises
from boltzkit.kernels.backends import backend_for
from boltzkit.kernels.streams import derive
from boltzkit.models.layers import Bipartite
from boltzkit.models.mixture import independent_model
from boltzkit.sampling.completions import has_gaps
from boltzkit.units.layer import HIDDEN_UNITS, Layer

MOST_SAMPLED_CELLS = 2**31
_GIBBS_CELLS = 2**21


class FittedRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    components_: np.ndarray
    intercept_visible_: np.ndarray
    intercept_hidden_: np.ndarray
    hidden_units: str
    device: Any
    random_state: Any
    # These defaults serve a model whose three parameter arrays were assigned by hand.
    _schema = Schema(None, [Form("number", "float64")])
    _fitted_encoding: Encoding | MixedEncoding | None = None
    _fitted_hidden_units: str | None = None
    _starts: np.ndarray | None = None  # bit-packed if binary
    _checkpoints: list[list[np.ndarray]] | None = None
    _means: np.ndarray | None = None
    _corrections: dict[str, Any] | None = None  # of best guesses, and a checksum of the parameters that they are for
    _n_rows, _training_seconds = 1.0, 0.0
    _seed = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @property
    def _names(self) -> Any:
        return self._schema.names

    @property
    def _encoding(self) -> Encoding | MixedEncoding:
        return self._fitted_encoding or Encoding.identity(len(self.intercept_visible_))

    def _parameter_arrays(self) -> list[np.ndarray]:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check alone would take as long as a small Gibbs step
            check_is_fitted(self)
        return [np.asarray(array) for array in (self.components_, self.intercept_visible_, self.intercept_hidden_)]

    def _equilibrium(self) -> Equilibrium:
        """Follows the public attributes, even when they are edited in place."""
        arrays, hidden_units = self._parameter_arrays(), self._fitted_hidden_units or self.hidden_units
        fixed = (self._seed, self.device, hidden_units, self._starts)
        return derived(self, fixed, arrays, lambda: self._new_equilibrium(arrays, hidden_units))

    def _new_equilibrium(self, arrays: list[np.ndarray], hidden_units: str) -> Equilibrium:
        components, visible_bias, hidden_bias = (torch.from_numpy(np.array(array, np.float32)) for array in arrays)
        visible = self._encoding.layer
        shape = (*hidden_bias.shape, visible.n_slots)
        if (
            components.shape != shape
            or visible_bias.shape != shape[1:]
            or not all(np.isfinite(a).all() for a in arrays)
        ):
            raise ValueError("components_ must be finite and (hidden, visible) in shape, to match the two intercepts.")
        hidden = Layer([(HIDDEN_UNITS[hidden_units], len(components))])
        model = Bipartite(backend_for(self.device), visible, hidden, components.T, visible_bias, hidden_bias)
        starts = np.zeros((0, visible.n_slots), np.uint8) if self._starts is None else self._starts
        starts = np.unpackbits(starts, axis=1, count=visible.n_slots).view(bool) if visible.is_binary else starts
        checkpoints = [[torch.tensor(array) for array in parts] for parts in self._checkpoints or ()]
        return Equilibrium(model, torch.tensor(starts), self._seed, checkpoints, self._n_rows, self._training_seconds)

    def _check(self, X: Any) -> Any:
        check_is_fitted(self)
        table, n_columns = self._schema.numbers(self, X), len(self._encoding.types)
        if table.shape[1] != n_columns:
            raise ValueError(f"X has {table.shape[1]} features, but the model has {n_columns}.")
        return table

    def _encoded(self, table: Any, dtype: type) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Blocks of values, with their cells."""
        encoding = self._encoding
        for rows, block in blocks(table, max(np.shape(self.components_))):
            yield rows, block, encoding.encode(encoding.check(block, rows.start, self._names), dtype)

    def transform(self, X: Any) -> np.ndarray:
        """The hidden units' means, given each row's known cells.

        Returns
        -------
        ndarray of shape (n_samples, n_components), float32 for float32 input and otherwise float64
        """
        table, equilibrium = self._check(X), self._equilibrium()
        model, dtype = equilibrium.model, np.float32 if table.dtype == np.float32 else np.float64
        features: np.ndarray = np.empty((table.shape[0], model.n_hidden), dtype)
        for rows, _, cells in self._encoded(table, dtype):
            if not np.isnan(cells.max()):
                model.hidden_means(model.visible.expand(torch.from_numpy(cells)), torch.from_numpy(features[rows]))
                continue
            gapped = has_gaps(cells)
            known, whole = (torch.from_numpy(cells.compress(chosen, axis=0)) for chosen in (gapped, ~gapped))
            features[rows][gapped] = equilibrium.posterior_means(known, visible=False)[1].numpy()
            if len(whole):
                means = whole.new_empty(len(whole), model.n_hidden)
                model.hidden_means(model.visible.expand(whole), means)
                features[rows][~gapped] = means.numpy()
        if self.hidden_units == "spin":
            features *= 2
            features -= 1
        return features

    def log_partition(self) -> LogPartition:
        """log Z of the parameters as they stand in the attributes, with its uncertainty and method.

        It is exact when a binary layer has up to about 20 units, and otherwise comes from annealed importance sampling
        in both directions, which takes some seconds. It is computed once.
        """
        return self._equilibrium().log_partition

    def score_samples(self, X: Any) -> np.ndarray:
        """log p(x) of each row in nats, with missing cells summed over. The lowest scores are the anomalies.

        It is a density, in the data's own units, over continuous columns. A row of intensities gets the mean
        log-probability of the binary rows that it stands for.
        """
        return self._scores(X, log_probabilities)

    def independent_score_samples(self, X: Any) -> np.ndarray:
        """``score_samples`` for the model to beat: independent columns, fitted to the same training data."""
        model = self._equilibrium().model
        if self._means is None:
            raise ValueError("This model's parameters were assigned, so it has no training data to compare with.")
        baseline = independent_model(model.backend, model.visible, torch.tensor(self._means))

        def log_probabilities(_: Equilibrium, cells: np.ndarray) -> np.ndarray:
            slots = model.visible.expand(torch.from_numpy(cells)).to(model.backend.device)
            return baseline.log_evidence(slots)[:, 0].cpu().numpy()

        return self._scores(X, log_probabilities)

    def _scores(self, X: Any, score_cells: Callable[[Equilibrium, np.ndarray], np.ndarray]) -> np.ndarray:
        table, equilibrium = self._check(X), self._equilibrium()
        scores = np.empty(table.shape[0])
        for rows, block, cells in self._encoded(table, np.float64):
            scores[rows] = score_cells(equilibrium, cells) + self._encoding.log_volumes(block)
        return scores

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """The mean of ``score_samples``."""
        scores = self.score_samples(X)
        return float(np.average(scores, weights=check_weights(sample_weight, len(scores))))

    def surprise(self, X: Any) -> Any:
        """-log p(cell | the row's other known cells), in nats: high where a cell does not fit its row.

        Continuous columns are standardised here, so that all columns compare.

        Returns
        -------
        ndarray or DataFrame of the shape of ``X``, with NaN for missing cells and ignored columns
        """
        table, equilibrium, encoding = self._check(X), self._equilibrium(), self._encoding
        nats = np.full(table.shape, np.nan)
        for rows, block, cells in self._encoded(table, np.float64):
            nats[rows, encoding.modelled] = surprises(
                equilibrium, torch.from_numpy(cells)
            ).numpy() + encoding.strangeness(block)
            nats[rows][np.isnan(block)] = np.nan
        return type(X)(nats, X.index, X.columns) if is_frame(X) else nats

    def sample(self, n_samples: int = 1, given: Mapping[Any, Any] | None = None, random_state: Any = None) -> Any:
        """Rows from the model's equilibrium, in the units, dtypes and container of the training data.

        Parameters
        ----------
        given : mapping, optional
            Values to hold fixed, by column name or position.
        random_state : int or RandomState, optional
            By default the estimator's, so an integer there gives the same rows on every call.
        """
        equilibrium, encoding = self._equilibrium(), self._encoding
        most = MOST_SAMPLED_CELLS // equilibrium.model.n_visible
        check_scalar(n_samples, "n_samples", (int, np.integer), min_val=1, max_val=most)
        held, seed = self._schema.given({} if given is None else given, encoding), seed_for(self, random_state)
        values = encoding.layer.expand(torch.from_numpy(encoding.encode(held[None], np.float32)))[0]
        free = values.isnan().numpy()
        means, states = np.zeros((2, n_samples, len(free)), np.float32)
        if free.any():
            drawn = equilibrium.sample(n_samples, values.to(equilibrium.backend.device), seed)
            states[:, free], means[:, free] = (part.numpy() for part in drawn)
        return self._schema.new_table(np.where(np.isnan(held), encoding.draw(states, means, seed), held))

    def impute(self, X: Any, expected: bool = False, n_draws: int | None = None, random_state: Any = None) -> Any:
        """A copy of ``X``, in the same container, with each gap filled and every other cell untouched.

        A binary or categorical cell gets its likeliest value, and a number the valid value nearest to its mean. After a
        default fit of a small table, these guesses include corrections learned from the model's misses (see
        docs/methods.md). Gaps in ignored columns stay.

        Parameters
        ----------
        expected : bool
            Whether numbers, binary ones too, get their means even where the column cannot take them.
        n_draws : int, optional
            For multiple imputation: a list of this many copies, each filled by an independent draw.
        random_state : int or RandomState, optional
            For those draws; by default the estimator's.
        """
        table, equilibrium, encoding = self._check(X), self._equilibrium(), self._encoding
        if n_draws is not None:
            check_scalar(n_draws, "n_draws", (int, np.integer), min_val=1)

        def filled(seed: int | None) -> Any:
            found = [(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0))]
            for rows, block, cells in self._encoded(table, np.float32):
                gaps = np.zeros(block.shape, bool)
                gaps[:, encoding.modelled] = np.isnan(block[:, encoding.modelled])
                if not len(gapped := np.flatnonzero(gaps.any(1))):
                    continue
                known = torch.from_numpy(cells[gapped])
                if seed is None:
                    values = self._guess(
                        block[gapped], equilibrium.posterior_means(known)[0].numpy(), gaps[gapped], expected
                    )
                else:
                    states, means = equilibrium.posterior_draws(known, derive(seed, rows.start))
                    values = encoding.draw(states.numpy(), means.numpy(), derive(seed, rows.start))
                at = np.nonzero(gaps[gapped])
                found.append((rows.start + gapped[at[0]], at[1].astype(np.int32), values[at]))
            return self._schema.fill(X, table, *map(np.concatenate, zip(*found, strict=True)))

        if n_draws is None:
            return filled(None)
        seed = seed_for(self, random_state)
        return [filled(derive(seed, draw)) for draw in range(n_draws)]

    def _guess(self, block: np.ndarray, means: np.ndarray, gaps: np.ndarray, expected: bool) -> np.ndarray:
        encoding, saved = self._encoding, self._corrections
        if isinstance(encoding, Encoding) or not saved or saved["checksum"] != self._checksum():
            return encoding.guess(means, gaps, expected)
        corrections = [Correction(**parts) for parts in saved["parts"]]
        return encoding.guess(means, gaps, expected, shifts_of(corrections, encoding, block, means))

    def _checksum(self) -> int:
        return zlib.crc32(b"".join(array.tobytes() for array in self._parameter_arrays()))

    def _learn_corrections(
        self, encoding: MixedEncoding, table: np.ndarray, weights: np.ndarray, seconds: float
    ) -> None:
        equilibrium = self._equilibrium()

        def posterior_means(cells: np.ndarray, n_sweeps: int) -> np.ndarray:
            return equilibrium.posterior_means(torch.from_numpy(cells), n_sweeps)[0].numpy()

        found = learn_corrections(encoding, table, weights, posterior_means, seconds / equilibrium.model.sweep_cost)
        self._corrections = {"checksum": self._checksum(), "parts": list(map(vars, found))} if found else None

    def gibbs(self, v: Any) -> Any:
        """One step from visible states to hidden and back. Each call uses new random numbers.

        Returns
        -------
        the shape of ``v``: booleans for a model of 0/1 data, otherwise in the data's units
        """
        equilibrium, encoding = self._equilibrium(), self._encoding
        single = np.ndim(v) == 1
        table = np.asarray(v)[None] if single else v
        # The result of one call must be good input for the next, though it has no column names.
        is_plain = isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind in "biuf"
        table = table if is_plain and table.shape[1] == len(encoding.types) else self._check(table)
        if not hasattr(self, "random_state_"):
            self.random_state_ = check_random_state(self.random_state)
        is_identity, parts = isinstance(encoding, Encoding) and encoding.is_identity, []
        for rows, block in blocks(table, most_cells=_GIBBS_CELLS):
            if block.dtype == bool and is_identity:
                slots = torch.from_numpy(np.require(block, None, ["C", "W"]))
            else:
                cells = encoding.encode(encoding.check(block, rows.start, self._names), np.float32)
                slots = encoding.layer.expand(torch.from_numpy(cells))
            seed = draw_seed(self.random_state_)
            states = equilibrium.stepper.step(slots, seed).numpy()
            parts.append(states if is_identity else encoding.draw(states, states, seed))
        values = parts[0] if len(parts) == 1 else np.vstack(parts)
        if not self._schema.is_numeric:
            return self._schema.new_table(values)
        return values[0] if single else values

    def mixing(self) -> Mixing:
        """How many Gibbs sweeps a chain needs to forget its start. ``sample`` does not depend on that being few."""
        return measure_mixing(self._equilibrium())

    def spin_parameters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same model for units of ±1: couplings (hidden, visible), visible fields and hidden fields."""
        model = self._equilibrium().model
        if not (model.visible.is_binary and model.hidden.is_binary):
            raise ValueError("Only a model whose units are all binary has spin parameters.")
        components, visible_bias, hidden_bias = self._parameter_arrays()
        return components / 4, visible_bias / 2 + components.sum(0) / 4, hidden_bias / 2 + components.sum(1) / 4
