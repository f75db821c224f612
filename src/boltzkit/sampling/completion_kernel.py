"""The sum over a row's completions, one gap after another, with binary hidden units summed out.

A completion's mass is a product of (1 + odds) over the hidden units, and a gap's value multiplies those odds by a row
of a table, so the inner loop takes no exponential. Where completions grow too many, a *beam* of them is drawn and
reweighted. Until its turn, a gap then holds a guess, so that the beam keeps what will matter. A mode that is far from
the guesses is lost without a trace, so *probes* then look for one.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float64, njit

from boltzkit.kernels.cpu.functions import exponential, softplus_parts
from boltzkit.kernels.cpu.jit import inline, kernel
from boltzkit.kernels.cpu.memory import aligned
from boltzkit.kernels.cpu.noise import uniform
from boltzkit.kernels.cpu.simd import (
    Vector,
    absolute,
    lane_maximum,
    lane_product,
    lane_sum,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
)

LANES = 32
MOST_GAPS, MOST_EXACT, WIDEST_BEAM = 256, 1024, 1024
LARGEST_FIELD = 200.0  # rows with larger ones are left to the chains, as products of their odds could overflow
STRIDE = 3  # between the points of a grid that are tried first
_FIRST_BEAM = 32
_TOLERANCE, _FEW_GAPS = 0.02, 8  # the standard error of a log mass, which may grow as the root of more gaps than that
_LEAST_PROBED = 0.003  # a component's share of a row
_MARGIN, _SLIGHT = 1.1, 0.005  # the factor, and then the amount, by which a beam may underrate a level's chance
_UNITS = Vector(float64, LANES)
_NEGLIGIBLE = 1e-7  # as a share of a row's mass
_IRRATIONALS = tuple(math.sqrt(prime) % 1 for prime in (2, 3, 5, 7, 11, 13, 19))


class Tables(NamedTuple):
    """A model. Hidden units are padded to whole vectors, and a *level* is one value of one visible unit."""

    weights: np.ndarray  # (slots + 1, hidden), and then the hidden biases
    visible_bias: np.ndarray
    usual_means: np.ndarray  # of the slots
    units: np.ndarray  # ``Layer.table``
    order: np.ndarray  # of the units. Those that move the fields most go first, so that their guesses matter least.
    first_levels: np.ndarray  # of each unit, and then the end
    slots: np.ndarray  # (levels, 3): the slots that a level can set,
    values: np.ndarray  # and their values
    factors: np.ndarray  # (levels, hidden): of the odds
    biases: np.ndarray  # the log of the level's own factor of the mass
    roots: np.ndarray  # of that factor. Each lane takes one, so that none overflows.


class Work(NamedTuple):
    """One thread's memory. A *stage* is a gap's turn, and its *candidates* are the beam times the gap's levels."""

    gaps: np.ndarray
    slots: np.ndarray  # the known ones that are not zero,
    values: np.ndarray  # and what they hold
    fields: np.ndarray  # (gaps + 3, hidden): what each guess adds, then the rows named below
    odds: np.ndarray  # (2 * beam, hidden): the beams of even and of odd stages
    roots: np.ndarray  # (2 * beam,)
    boosts: np.ndarray  # (2 * beam,): one over the chance of having been kept
    masses: np.ndarray  # of the candidates
    appeals: np.ndarray  # their chances of being kept, up to a factor
    chances: np.ndarray  # of all levels
    mends: np.ndarray  # of all levels: what the draws added to their chances. Later a probe's own chances.
    lineage: np.ndarray  # (gaps + 1, beam, 2): parent and level
    shares: np.ndarray  # (gaps + 1, beam, 4): see ``_look_back``
    sizes: np.ndarray  # of each stage's beam


_KNOWN, _ALL, _SPREAD = MOST_GAPS + np.arange(3)  # Numba would compile a helper anew for each plain integer
_DRAWN, _FINAL, _SURPRISE, _RISK = range(4)


def new_work(tables: Tables) -> Work:
    """Large, but a row touches only what it needs."""
    n_levels, width = tables.factors.shape
    n_candidates = WIDEST_BEAM * max(int(np.diff(tables.first_levels).max()), 1)
    return Work(
        gaps=np.empty(len(tables.units), np.int64),
        slots=np.empty(3 * len(tables.units), np.int64),
        values=np.empty(3 * len(tables.units)),
        fields=aligned(MOST_GAPS + 3, width, make=np.empty),
        odds=aligned(2 * WIDEST_BEAM, width, make=np.empty),
        roots=np.empty(2 * WIDEST_BEAM),
        boosts=np.empty(2 * WIDEST_BEAM),
        masses=np.empty(n_candidates),
        appeals=np.empty(n_candidates),
        chances=np.empty(n_levels),
        mends=np.empty(n_levels),
        lineage=np.empty((MOST_GAPS + 1, WIDEST_BEAM, 2), np.int32),
        shares=np.empty((MOST_GAPS + 1, WIDEST_BEAM, 4)),
        sizes=np.empty(MOST_GAPS + 1, np.int64),
    )


# ``inline`` compiles a helper alone and again in each function above it, so the short ones at the top are pasted in.
_pasted = njit(inline="always")


@inline
def _get(matrix: np.ndarray, row: int, unit: int) -> Any:
    return load(_UNITS, matrix.ctypes.data + 8 * (row * matrix.shape[1] + unit))


@inline
def _put(matrix: np.ndarray, row: int, unit: int, values: Any) -> None:
    store(matrix.ctypes.data + 8 * (row * matrix.shape[1] + unit), values)


@inline
def _add(target: np.ndarray, row: int, scale: float, source: np.ndarray, source_row: int) -> None:
    for unit in range(0, target.shape[1], LANES):
        _put(target, row, unit, multiply_add(_get(source, source_row, unit), scale, _get(target, row, unit)))


@inline
def _copy(target: np.ndarray, row: int, scale: float, source: np.ndarray, source_row: int) -> None:
    for unit in range(0, target.shape[1], LANES):
        _put(target, row, unit, _get(source, source_row, unit) * scale)


@inline
def _levels(firsts: np.ndarray, unit: int) -> tuple[int, int]:
    return firsts[unit], firsts[unit + 1]


@inline
def _add_levels(tables: Tables, work: Work, row: int, unit: int, amounts: np.ndarray) -> None:
    """Add the fields of a unit's levels, in these amounts, to a row of ``work.fields``."""
    first, end = _levels(tables.first_levels, unit)
    for level in range(first, end):
        for part in range(3):
            amount = amounts[level] * tables.values[level, part]
            if amount:
                _add(work.fields, row, amount, tables.weights, tables.slots[level, part])


@inline
def _read(tables: Tables, work: Work, cells: np.ndarray, visible: np.ndarray) -> tuple[int, float]:
    """Set the known cells' fields and slots. Returns the number of gaps, and the known slots times their biases."""
    n_gaps, n_known, log_mass = 0, 0, 0.0
    for unit in tables.order:
        cell = cells[unit]
        if math.isnan(cell):
            work.gaps[n_gaps] = unit
            n_gaps += 1
        elif tables.units[unit, 3]:
            level = tables.first_levels[unit] + int(cell)
            for part in range(3):
                work.slots[n_known], work.values[n_known] = tables.slots[level, part], tables.values[level, part]
                n_known += tables.values[level, part] != 0
        else:
            for part in range(2):
                work.slots[n_known], work.values[n_known] = tables.units[unit, 1] + part, cell * cell if part else cell
                n_known += (cell != 0) & (part < tables.units[unit, 2])
    for at in range(0, work.fields.shape[1], LANES):
        fields = _get(tables.weights, len(tables.visible_bias), at)
        for known in range(n_known):
            fields = multiply_add(_get(tables.weights, work.slots[known], at), work.values[known], fields)
        _put(work.fields, _KNOWN, at, fields)
    for known in range(n_known):
        log_mass += work.values[known] * tables.visible_bias[work.slots[known]]
        if len(visible):
            visible[work.slots[known]] = work.values[known]
    return n_gaps, log_mass


@inline
def _begin(work: Work, row: int) -> float:
    """Start a beam of one from a row of fields. Returns the log of the mass that later ones are relative to."""
    log_mass, largest = 0.0, 0.0
    for unit in range(0, work.odds.shape[1], LANES):
        fields = _get(work.fields, row, unit)
        _put(work.odds, 0, unit, exponential(fields, LARGEST_FIELD))
        linear, factor = softplus_parts(fields)
        log_mass += lane_sum(linear) + math.log(lane_product(factor))
        largest = max(largest, lane_maximum(absolute(fields)))
    work.roots[0], work.boosts[0] = math.exp(-log_mass / LANES), 1.0 if largest < LARGEST_FIELD else math.nan
    return log_mass


@inline
def _weigh(tables: Tables, work: Work, unit: int, beam: int, size: int, may_skip: bool) -> float:
    """The candidates' masses, for the beam that starts at this row. Sets the levels' chances, and returns the total.

    A real cell's log density bends down no faster than its Gaussian's, so it cannot rise far between two points of its
    grid. So those between two negligible ones may be skipped.
    """
    (first, end), total = _levels(tables.first_levels, unit), 0.0
    stride = STRIDE if tables.units[unit, 2] == 2 and not tables.units[unit, 3] else 1
    for offset in range(stride):
        for level in range(first + offset, end, stride):
            before, mass = level - offset, 0.0
            is_skipped = (
                offset > 0
                and may_skip
                and work.chances[before] + work.chances[min(before + stride, end - 1)] < _NEGLIGIBLE * total
            )
            for member in range(size):
                candidate = 0.0
                if not is_skipped:
                    product = splat(_UNITS, work.roots[beam + member] * tables.roots[level])
                    for at in range(0, work.odds.shape[1], LANES):
                        product *= multiply_add(
                            _get(work.odds, beam + member, at), _get(tables.factors, level, at), 1.0
                        )
                    candidate = work.boosts[beam + member] * lane_product(product)
                work.masses[member * (end - first) + level - first] = candidate
                mass += candidate
            work.chances[level] = mass
            total += mass
    for level in range(first, end):
        work.chances[level] *= 1 / total
    return total


@inline
def _guess(tables: Tables, work: Work, n_gaps: int, trust: float, means: np.ndarray) -> None:
    """Each gap's mean fields: a blend of those under its present chances, by ``trust``, and under the slots' means."""
    _copy(work.fields, _ALL, 1.0, work.fields, _KNOWN)
    for gap in range(n_gaps):
        unit = work.gaps[gap]
        _copy(work.fields, gap, 0.0, tables.weights, 0)
        if trust:
            _add_levels(tables, work, gap, unit, work.chances)
            _copy(work.fields, gap, trust, work.fields, gap)
        for slot in range(tables.units[unit, 1], tables.units[unit, 1] + tables.units[unit, 2]):
            _add(work.fields, gap, (1 - trust) * means[slot], tables.weights, slot)
        _add(work.fields, _ALL, 1.0, work.fields, gap)


@inline
def _rate(work: Work, n_candidates: int, width: int) -> float:
    """Set the candidates' appeals, and return the factor that makes them the chances of about ``width`` survivors.

    They go by the fourth root of the mass, as later gaps may turn a mode that is unlikely now into the main one.
    """
    for candidate in range(n_candidates):
        work.appeals[candidate] = math.sqrt(math.sqrt(work.masses[candidate]))
    scale = 0.0
    for _ in range(2):  # what the sure ones cannot use goes to the rest
        n_sure, rest = 0, 1e-300
        for candidate in range(n_candidates):
            is_sure = work.appeals[candidate] * scale >= 1
            n_sure, rest = n_sure + is_sure, rest + (0.0 if is_sure else work.appeals[candidate])
        scale = max(scale, (width - n_sure) / rest)
    return scale


@inline
def _keep(tables: Tables, work: Work, stage: int, total: float, width: int, key: int) -> None:
    """Make the next beam: all candidates if they fit, and otherwise the sure ones and one from each stratum."""
    (first, end), size = _levels(tables.first_levels, work.gaps[stage]), work.sizes[stage]
    old, new, n_candidates = stage % 2 * WIDEST_BEAM, (stage + 1) % 2 * WIDEST_BEAM, size * (end - first)
    scale, shrink = (
        _rate(work, n_candidates, width) if n_candidates > width else 0.0,
        math.exp(-math.log(total) / LANES),
    )
    jitter, step = uniform(key, stage), _IRRATIONALS[stage % len(_IRRATIONALS)]
    n_kept, n_strata, reached, kept_share, candidate = 0, 0, 0.0, 0.0, -1
    for member in range(size):
        for level in range(first, end):
            candidate += 1
            chance, count = min(work.appeals[candidate] * scale, 1.0) if scale else 1.0, 1.0
            if chance < 1:
                reached, count = reached + chance, 0.0
                while n_strata + jitter < reached:
                    count, n_strata, jitter = count + 1, n_strata + 1, jitter + step - (jitter + step >= 1)
            if count and n_kept < WIDEST_BEAM:
                for at in range(0, work.odds.shape[1], LANES):
                    odds = _get(work.odds, old + member, at) * _get(tables.factors, level, at)
                    _put(work.odds, new + n_kept, at, odds)
                work.roots[new + n_kept] = work.roots[old + member] * tables.roots[level] * shrink
                boost = count / chance
                work.boosts[new + n_kept] = work.boosts[old + member] * boost
                share = work.masses[candidate] * boost * (1 / total)
                work.lineage[stage + 1, n_kept, 0], work.lineage[stage + 1, n_kept, 1] = member, level
                work.shares[stage + 1, n_kept, _DRAWN], work.shares[stage + 1, n_kept, _RISK] = share, 1 - chance
                kept_share += share
                n_kept += 1
    for member in range(n_kept):
        work.boosts[new + member] *= 1 / kept_share
        work.shares[stage + 1, member, _DRAWN] *= 1 / kept_share
    work.sizes[stage + 1] = n_kept


@_pasted
def _search(
    tables: Tables, work: Work, n_gaps: int, width: int, is_exact: bool, patience: float, key: int
) -> tuple[float, float]:
    """Returns the log of the sum over completions, and the total of the last candidates' masses.

    It gives up with NaN once the variance that shows from one stage to the next is past its ``patience``.
    """
    log_mass, total = _begin(work, _KNOWN if is_exact else _ALL), 1.0
    work.sizes[0], work.shares[0, 0, _DRAWN], work.shares[0, 0, _RISK] = 1, 1.0, 0.0
    for stage in range(n_gaps):
        beam, size, is_last = stage % 2 * WIDEST_BEAM, work.sizes[stage], stage == n_gaps - 1
        for at in range(0, 0 if is_exact else work.odds.shape[1], LANES):
            undo = exponential(0.0 - _get(work.fields, stage, at), LARGEST_FIELD)
            for member in range(beam, beam + size):
                _put(work.odds, member, at, _get(work.odds, member, at) * undo)
        total = _weigh(tables, work, work.gaps[stage], beam, size, is_last or not is_exact)
        if not 1e-250 < total < 1e250 or patience < 0:
            return math.nan, total
        log_mass += math.log(total)
        first, end = _levels(tables.first_levels, work.gaps[stage])
        for member in range(size):
            mass = 0.0
            for candidate in range(member * (end - first), (member + 1) * (end - first)):
                mass += work.masses[candidate]
            final = mass * (1 / total)
            surprise = final - work.shares[stage, member, _DRAWN]
            work.shares[stage, member, _SURPRISE], work.shares[stage, member, _FINAL] = surprise, final * is_last
            patience -= work.shares[stage, member, _RISK] * surprise**2
        if not is_last:
            _keep(tables, work, stage, total, width, key)
    return log_mass, total


@inline
def _look_back(tables: Tables, work: Work, n_gaps: int) -> float:
    """Bring the levels' chances up to date with later stages, and return the variance that the draws caused.

    A member of a beam was *drawn* with a share of the mass, and at some *risk* of being dropped. Its descendants have a
    *final* share, and have gained its *surprise* between draws. A level's chance is that among all of its stage's
    candidates plus its members' surprises, which has far less noise than their final shares.
    """
    variance = 0.0
    for stage in range(n_gaps - 1, 0, -1):
        first, end = _levels(tables.first_levels, work.gaps[stage - 1])
        for level in range(first, end):
            work.mends[level] = work.chances[level]
        for member in range(work.sizes[stage]):
            parent, level = work.lineage[stage, member, 0], work.lineage[stage, member, 1]
            surprise, final = work.shares[stage, member, _SURPRISE], work.shares[stage, member, _FINAL]
            work.shares[stage - 1, parent, _SURPRISE] += surprise
            work.shares[stage - 1, parent, _FINAL] += final
            work.chances[level] += surprise
            work.mends[level] += surprise - final
            variance += work.shares[stage, member, _RISK] * surprise**2
    return variance


@inline
def _hidden_means(tables: Tables, work: Work, n_gaps: int, total: float, is_exact: bool) -> None:
    """Over the last candidates, into the row ``_ALL``. A linear term makes up for the noise in their final shares."""
    (first, end), size = _levels(tables.first_levels, work.gaps[n_gaps - 1]), work.sizes[n_gaps - 1]
    beam = (n_gaps - 1) % 2 * WIDEST_BEAM
    _copy(work.fields, _SPREAD, 0.0, tables.weights, 0)
    for gap in range(0 if is_exact else n_gaps - 1):
        _add_levels(tables, work, _SPREAD, work.gaps[gap], work.mends)
    for at in range(0, work.odds.shape[1], LANES):
        off = squares = splat(_UNITS, 0.0)
        counted, candidate = 0.0, 0
        for member in range(beam, beam + size):
            odds = _get(work.odds, member, at)
            for level in range(first, end):
                mass = work.masses[candidate]
                if mass > _NEGLIGIBLE * total:
                    chances = 1.0 / multiply_add(odds, _get(tables.factors, level, at), 1.0)
                    off, squares = multiply_add(chances, mass, off), multiply_add(chances * chances, mass, squares)
                    counted += mass
                candidate += 1
        means = 1.0 - (off - (off - squares) * _get(work.fields, _SPREAD, at)) * (1 / counted)
        _put(work.fields, _ALL, at, minimum(maximum(means, 0.0), 1.0))


@inline
def _visible_means(tables: Tables, work: Work, n_gaps: int, visible: np.ndarray) -> None:
    for gap in range(n_gaps):
        (first, end), total = _levels(tables.first_levels, work.gaps[gap]), 0.0
        for level in range(first, end):
            total += max(work.chances[level], 0.0)
        for level in range(first, end):
            for part in range(3):
                visible[tables.slots[level, part]] += max(work.chances[level], 0.0) / total * tables.values[level, part]


@_pasted
def _settle(tables: Tables, work: Work, n_gaps: int, budget: float, key: int) -> tuple[float, float, bool]:
    """Search up to three times, with better guesses and wider beams. Returns what the last found, or NaN."""
    n_completions, cost = 1.0, 1
    for gap in range(n_gaps):
        first, end = _levels(tables.first_levels, work.gaps[gap])
        n_completions, cost = n_completions * (end - first), cost + end - first + 4  # keeping one is worth 4 candidates
    is_exact = n_completions <= MOST_EXACT or n_gaps == 1
    for gap in range(n_gaps - 1 if is_exact else 0):  # with the most levels last, the fewest candidates are kept
        first, end = _levels(tables.first_levels, work.gaps[gap])
        next_first, next_end = _levels(tables.first_levels, work.gaps[gap + 1])
        if end - first > next_end - next_first:
            work.gaps[gap], work.gaps[gap + 1] = work.gaps[gap + 1], work.gaps[gap]
    if n_gaps > MOST_GAPS or not n_completions > 0:
        return math.nan, 0.0, False
    width = widest = WIDEST_BEAM
    if not is_exact:
        width, widest = _FIRST_BEAM, int(min(budget / cost - _FIRST_BEAM, WIDEST_BEAM))
    allowed = _TOLERANCE**2 * max(n_gaps / _FEW_GAPS, 1)
    for turn in range(3 if width <= widest else 0):
        if not is_exact:
            # The fewer cells are known, the likelier the last search has lost a mode, which a guess would lock out.
            _guess(tables, work, n_gaps, (1 - n_gaps / len(tables.units)) if turn else 0.0, tables.usual_means)
        hopeless = (1.5 if turn else 12) * widest  # as a beam's width. The first guess is the worst by far.
        log_mass, total = _search(tables, work, n_gaps, width, is_exact, hopeless / width * allowed, key + turn)
        if math.isnan(log_mass):
            break
        wanted = width * _look_back(tables, work, n_gaps) / allowed
        if wanted <= width:
            return log_mass, total, is_exact
        if wanted > hopeless or (turn and width == widest):
            break
        width = min(int(2 * wanted) if turn else 2 * width, widest)
    return math.nan, 0.0, is_exact


@inline
def _probe(tables: Tables, work: Work, n_gaps: int) -> float:
    """A round of mean field from the row ``_ALL``, into ``mends``. Returns a lower bound on its mode's log mass."""
    bound = _begin(work, _ALL)
    for at in range(0, work.odds.shape[1], LANES):
        means = 1.0 - 1.0 / (1.0 + _get(work.odds, 0, at))
        bound -= lane_sum(means * (_get(work.fields, _ALL, at) - _get(work.fields, _KNOWN, at)))
        _put(work.odds, 0, at, means)
    for gap in range(n_gaps):
        unit, peak, total = work.gaps[gap], -math.inf, 0.0
        (first, end), first_slot = _levels(tables.first_levels, unit), tables.units[unit, 1]
        for slot in range(tables.units[unit, 2]):
            fields = splat(_UNITS, 0.0)
            for at in range(0, work.odds.shape[1], LANES):
                fields += _get(tables.weights, first_slot + slot, at) * _get(work.odds, 0, at)
            work.masses[slot] = lane_sum(fields)
        for level in range(first, end):
            logit = tables.biases[level]
            for part in range(3):
                logit += tables.values[level, part] * work.masses[tables.slots[level, part] - first_slot]
            work.mends[level], peak = logit, max(peak, logit)
        for level in range(first, end):
            work.mends[level] = math.exp(work.mends[level] - peak)
            total += work.mends[level]
        for level in range(first, end):
            work.mends[level] *= 1 / total
        bound += peak + math.log(total)
    return bound


@_pasted
def _has_lost_a_mode(
    tables: Tables, work: Work, n_gaps: int, log_mass: float, components: np.ndarray, shares: np.ndarray
) -> bool:
    """Whether a probe from one of a mixture's components finds more of some level than the whole beam did."""
    is_lost = False
    for component in range(len(shares)):
        if shares[component] > _LEAST_PROBED and not is_lost:
            _guess(tables, work, n_gaps, 0.0, components[component])
            share = math.exp(_probe(tables, work, n_gaps) - log_mass)
            for gap in range(n_gaps):
                first, end = _levels(tables.first_levels, work.gaps[gap])
                for level in range(first, end):
                    is_lost |= share * work.mends[level] > _MARGIN * work.chances[level] + _SLIGHT
    return is_lost


@kernel
def sum_rows(
    tables: Tables,
    work: Work,
    budget: float,
    key: int,
    components: np.ndarray,
    shares: np.ndarray,
    cells: np.ndarray,
    log_masses: np.ndarray,
    visible: np.ndarray,
    hidden: np.ndarray,
) -> None:
    """A search may weigh ``budget`` candidates. ``visible`` starts as zeros; it and ``hidden`` may have no columns.

    ``components`` has the slots' means in each component of a mixture, and ``shares`` their chances in each row.
    """
    for row in range(len(cells)):
        n_gaps, known_mass = _read(tables, work, cells[row], visible[row])
        log_mass, total, is_exact = _settle(tables, work, n_gaps, budget, key)
        log_masses[row] = known_mass + log_mass
        if math.isnan(log_mass):
            continue
        if visible.shape[1]:
            _visible_means(tables, work, n_gaps, visible[row])
        if hidden.shape[1] and n_gaps:
            _hidden_means(tables, work, n_gaps, total, is_exact)
        for unit in range(hidden.shape[1]):
            hidden[row, unit] = work.fields[_ALL, unit] if n_gaps else work.odds[0, unit] / (1 + work.odds[0, unit])
        if not is_exact and _has_lost_a_mode(tables, work, n_gaps, log_mass, components, shares[row]):
            log_masses[row] = math.nan


sum_rows.targetoptions["_nrt"] = False  # it allocates nothing, and counting references would take most of a row's time
