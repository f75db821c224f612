"""Sections that list a table's columns, and sampled rows."""

from boltzkit.io.frames import cell_text, dense_columns
from boltzkit.io.model_columns import IGNORED, column_types, has_column_types, is_binary, modelled_columns
from boltzkit.report.parts import Section, Table, axis_label
from boltzkit.report.subject import N_LISTED_ROWS, Subject
from boltzkit.report.variables import Variable

_SHOWN_COLUMNS, _SHOWN_LABELS, _FEW_COLUMNS = 40, 4, 8


def column_table(subject: Subject) -> Section | None:
    kinds = column_types(subject.model)
    is_monotonous = len(set(kinds)) == 1 and is_binary(subject.model) and len(kinds) > _FEW_COLUMNS
    if is_monotonous or not has_column_types(subject.model):
        return None
    rows = [[one.name, one.kind, one.contents, *_describe(one, subject)] for one in subject.variables]
    text = "The type that each column has in the model."
    if len(rows) < subject.n_modelled:
        text += f" These are {len(rows)} of {subject.n_modelled:,}."
    if ignored := [name for name, kind in zip(subject.column_names, kinds, strict=True) if kind == IGNORED]:
        rows += [[name, "ignored", *[""] * (len(rows[0]) - 2)] for name in ignored[:_SHOWN_COLUMNS]]
        text += (
            f" It ignores {len(ignored):,}, as identifiers, free text or empty, or because it was told to: they have no"
            " part in scores, and their gaps stay."
        )
    header = ["Column", "Type", "Holds", "Values", "Gaps"][: len(rows[0])]
    return Section("Columns", text, table=Table(header, rows, n_text_columns=4))


def _describe(variable: Variable, subject: Subject) -> list[str]:
    """The values and the share of gaps in the real rows, if there are any."""
    if not subject.groups:
        return []
    values = variable.values(subject.largest_group.rows)
    if variable.is_label or not values.count():
        labels = values.value_counts().index
        seen = ", ".join(axis_label(label, 20) for label in labels[:_SHOWN_LABELS])
        seen += f" and {len(labels) - _SHOWN_LABELS:,} more" if len(labels) > _SHOWN_LABELS else ""
    else:
        seen = f"{variable.show(values.min())} to {variable.show(values.max())}"
    return [seen, f"{values.isna().mean():.1%}" if values.hasnans else ""]


def sample_rows(subject: Subject) -> Section | None:
    if subject.generator is None:
        return None
    positions, names = modelled_columns(subject.model)[:_SHOWN_COLUMNS], subject.column_names
    shown = dense_columns(subject.samples[:N_LISTED_ROWS], positions).astype(object)
    rows = [list(map(cell_text, row)) for row in shown.itertuples(index=False, name=None)]
    text = f"Rows drawn from the equilibrium of {subject.sampler_name}, as they came: none was picked."
    if subject.n_modelled > _SHOWN_COLUMNS:
        text += f" These are the first {_SHOWN_COLUMNS} of {subject.n_modelled:,} columns."
    return Section("Samples", text, table=Table([names[position] for position in positions], rows))
