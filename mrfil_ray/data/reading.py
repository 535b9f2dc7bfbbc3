"""The account of a reading: what was taken as what, and what was left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from mrfil_ray.data.wording import listed
from mrfil_ray.settings import DemoOptions


@dataclass
class Reading:
    """One for all the files of a source, so that each thing is said once."""

    options: DemoOptions = field(default_factory=DemoOptions)
    file: str = ""
    """The file being read, where the source has several."""
    taken: dict[str, str] = field(default_factory=dict)
    ignored: dict[str, None] = field(default_factory=dict)
    remarks: dict[str, None] = field(default_factory=dict)
    counts: dict[str, tuple[int, str]] = field(default_factory=dict)
    masked: bool = False
    """Whether a reader has used the `mask` option."""

    def choosing(self, columns: dict[Any, Any]) -> Self:
        """With another `columns` option. The copy shares the account."""
        return replace(self, options=self.options.model_copy(update={"columns": columns}))

    def take(self, role: str, names: Sequence[str]) -> None:
        self.taken.setdefault(role, listed(names))

    def ignore(self, names: Iterable[str]) -> None:
        self.ignored |= dict.fromkeys(name for name in names if name.strip())

    def say(self, sentence: str) -> None:
        self.remarks[sentence] = None

    def count(self, sentence: str, number: int, first: str) -> None:
        """`sentence` has {} for the total, and `first` is the place of the first one."""
        total, first = self.counts.get(sentence, (0, f"{self.file} {first}".strip()))
        self.counts[sentence] = (total + number, first)

    def notes(self) -> list[str]:
        """Nothing is said of a source that has only the roles' own names."""
        notes = []
        if self.ignored or any(role != names for role, names in self.taken.items()):
            parts = (
                role if role == names else f"{names} as {role.replace('_', ' ')}"
                for role, names in self.taken.items()
            )
            notes.append(f"Read {'; '.join(parts)}.")
        if self.ignored:
            notes.append(f"Ignored {listed(list(self.ignored))}. --columns chooses what is read.")
        counted = (
            f"{sentence.format(f'{total:,}')} (first: {first})."
            for sentence, (total, first) in self.counts.items()
        )
        return [*notes, *self.remarks, *counted]
