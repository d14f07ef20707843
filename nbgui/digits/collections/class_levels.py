"""Decide which level of a directory tree names the classes, and which names the authors.

In `ana/heart/1.png` the innermost directory is the class, in `heart/ana/1.png` its parent is, and in Omniglot's
`Greek/character01/1.png` only both together are. A level names the classes if different directories that share its name
hold images that are about as similar as those within one directory.

A level is an index into a `DirectoryPath`: 0 is the opened directory or zip, and -1 is the innermost directory.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray
from nbgui.digits.collections.collection import EDGES_SETTINGS, decode_pixels, normalize_name
from nbgui.digits.collections.listing import DirectoryPath, is_zip_name
from nbgui.errors import UserError
from nbgui.formatting import format_count

MAX_SAMPLED_DIRECTORY_COUNT = 500
MAX_EXAMPLE_COUNT = 3  # class names in the description of a choice
MIN_SIMILARITY_GAIN = 0.05  # with less, the images give no evidence
# Coherence is 1 if directories that share a name are as similar as images in one directory, and 0 if the name is
# irrelevant.
MIN_COHERENCE_RATIO = 2  # of the chosen level to every other
MIN_INNERMOST_COHERENCE = 0.2
MIN_PARENT_COHERENCE = 0.5
MAX_UNRELATED_INNERMOST_COHERENCE = 0.1
MAX_UNRELATED_PARENT_COHERENCE = 0.3


class ClassLevelChoice(NamedTuple):
    """One way to derive the class names from the directories."""

    levels: tuple[int, ...]  # whose names, joined by slashes, are the class
    classes: tuple[str, ...]

    @property
    def description(self) -> str:
        """The levels with examples, such as "Level 1: heart, star (2 classes)"."""
        return f"Level{'s' if len(self.levels) > 1 else ''} {self.option_value}: {self.summary}"

    @property
    def option_value(self) -> str:
        """The value of `--class-level` that selects this choice."""
        return " ".join(map(str, self.levels))

    @property
    def summary(self) -> str:
        """The first class names and the number of classes."""
        examples = ", ".join(self.classes[:MAX_EXAMPLE_COUNT])
        ellipsis = ", …" if len(self.classes) > MAX_EXAMPLE_COUNT else ""
        return f"{examples}{ellipsis} ({format_count(len(self.classes), 'class')})"


class AmbiguousClassLevelError(UserError):
    """The images do not show which of `choices` names the classes."""

    def __init__(self, choices: Sequence[ClassLevelChoice]) -> None:
        options = "; ".join(f"--class-level {choice.option_value} for {choice.summary}" for choice in choices)
        super().__init__(f"More than one directory level could name the classes. Choose {options}.")
        self.choices = tuple(choices)


def find_class_directories(image_directories: Iterable[DirectoryPath]) -> dict[DirectoryPath, DirectoryPath]:
    """Map each directory to the innermost class directory that it belongs to, and omit those of stray images.

    `image_directories` has an entry for each image. Where a directory has images both directly and further down, the
    majority decides: a screenshot in `ana` is a stray, and a few images in `star/old` are stars.
    """
    direct_counts = Counter(image_directories)
    nested_counts: Counter[DirectoryPath] = Counter()
    for directory, count in direct_counts.items():
        for length in range(1, len(directory)):
            nested_counts[directory[:length]] += count
    class_directories = {}
    for directory in direct_counts:
        for length in range(1, len(directory) + 1):
            ancestor = directory[:length]
            if direct_counts[ancestor] > nested_counts[ancestor]:
                class_directories[directory] = ancestor
                break
    return class_directories


def format_directory_name(name: str) -> str:
    """Convert the name of a directory or zip to the name of a class or an author."""
    return normalize_name(name[: -len(".zip")] if is_zip_name(name) else name)


def list_choices(directories: Sequence[DirectoryPath]) -> list[ClassLevelChoice]:
    """List the distinct ways to group `directories` into classes.

    The innermost level comes first. Each outer level whose names vary follows, and then, if some innermost name is
    repeated, all of those levels together.
    """
    depths = {len(directory) for directory in directories}
    innermost_level = max(depths) - 1 if len(depths) == 1 else -1
    outer_levels = [
        level
        for level in range(min(min(depths), max(depths) - 1))
        if len(set(_get_class_names(directories, [level]))) > 1
    ]
    choices: dict[tuple[int, ...], ClassLevelChoice] = {}
    for levels in [(innermost_level,), *((level,) for level in outer_levels), (*outer_levels, innermost_level)]:
        names = _get_class_names(directories, levels)
        class_indices = {name: index for index, name in enumerate(dict.fromkeys(names))}
        partition = tuple(class_indices[name] for name in names)
        choices.setdefault(partition, ClassLevelChoice(levels, tuple(class_indices)))
    return list(choices.values())


def choose_class_levels(
    directories: Sequence[DirectoryPath],
    choices: Sequence[ClassLevelChoice],
    load_sample: Callable[[DirectoryPath], list[bytes]],
) -> ClassLevelChoice:
    """Choose among the result of `list_choices`. `load_sample` returns the pixels of a few images in a directory.

    Raises
    ------
    AmbiguousClassLevelError
        If no choice is clearly the most coherent.
    """
    if len(choices) == 1:
        return choices[0]
    innermost, *parents = (choice for choice in choices if len(choice.levels) == 1)
    # Zips and opened paths are usually students' submissions, which need no question.
    is_submission = all(
        parent.levels == (0,) or all(is_zip_name(directory[parent.levels[0]]) for directory in directories)
        for parent in parents
    )
    if len(innermost.classes) > 1 or len(parents) > 1:
        coherences = _measure_coherences(directories, [innermost, *parents], load_sample)
        if choice := _choose_by_coherence(choices, coherences, len(directories)):
            return choice
    if is_submission:
        return innermost
    raise AmbiguousClassLevelError(choices)


def name_authors(sources: Iterable[DirectoryPath]) -> dict[DirectoryPath, str]:
    """Name each source, which is a directory path without its class levels, by the shortest part that is unique.

    A single source is named after its innermost zip, or else its innermost directory.
    """
    unique_sources = set(sources)
    prefix_counts = Counter(source[:length] for source in unique_sources for length in range(len(source) + 1))
    authors = {}
    for source in unique_sources:
        # Each name is kept if it is one of several below the same prefix.
        names = [
            name
            for index, name in enumerate(source)
            if prefix_counts[source[: index + 1]] < prefix_counts[source[:index]]
        ]
        names = names or [name for name in source if is_zip_name(name)][-1:] or list(source[-1:])
        authors[source] = "/".join(map(format_directory_name, names))
    return authors


def _get_class_names(directories: Sequence[DirectoryPath], levels: Sequence[int]) -> list[str]:
    return ["/".join(format_directory_name(directory[level]) for level in levels) for directory in directories]


def _choose_by_coherence(
    choices: Sequence[ClassLevelChoice], coherences: Sequence[float] | None, directory_count: int
) -> ClassLevelChoice | None:
    """Return the choice that the `coherences` of the single levels clearly support, if there is one."""
    if coherences is None:
        return None
    best_index = int(np.argmax(coherences))
    best, second = sorted([*coherences, 0.0], reverse=True)[:2]
    min_coherence = MIN_PARENT_COHERENCE if best_index else MIN_INNERMOST_COHERENCE
    if best >= max(min_coherence, MIN_COHERENCE_RATIO * second):
        return choices[best_index]
    if coherences[0] <= MAX_UNRELATED_INNERMOST_COHERENCE and best <= MAX_UNRELATED_PARENT_COHERENCE:
        return next((choice for choice in choices if len(choice.classes) == directory_count), None)
    return None


def _measure_coherences(
    directories: Sequence[DirectoryPath],
    choices: Sequence[ClassLevelChoice],
    load_sample: Callable[[DirectoryPath], list[bytes]],
) -> list[float] | None:
    """Measure the coherence of each choice on a sample of `directories`, or return None if there is no evidence."""
    indices = np.random.default_rng(0).permutation(len(directories))[:MAX_SAMPLED_DIRECTORY_COUNT].tolist()
    samples = {directories[index]: sample for index in indices if (sample := load_sample(directories[index]))}
    if len(samples) < 2:
        return None
    similarities, inner_similarity = _compute_similarities(list(samples.values()))
    is_other = ~np.eye(len(samples), dtype=bool)
    names = np.array([_get_class_names(list(samples), choice.levels) for choice in choices])
    has_same_name: BoolArray = (
        names[:, :, None] == names[:, None, :]
    ) & is_other  # (choices, directories, directories)
    has_same_name[[len(choice.classes) == 1 for choice in choices]] = False  # a constant name says nothing
    match_counts = has_same_name.sum(axis=0)
    is_unrelated = is_other & (match_counts == 0)
    if not is_unrelated.any():
        return None

    baseline = float(similarities[is_unrelated].mean())
    gains: list[float] = []
    for is_match in has_same_name:
        # Pairs that also share the name at another level would credit this level with that one's similarity.
        is_selected = is_match & (match_counts == match_counts[is_match].min(initial=len(choices)))
        gains.append(float(similarities[is_selected].mean()) - baseline if is_selected.any() else 0.0)
    max_gain = max(gains) if inner_similarity is None else max(inner_similarity - baseline, *gains)
    return [gain / max_gain for gain in gains] if max_gain >= MIN_SIMILARITY_GAIN else None


def _compute_similarities(samples: Sequence[list[bytes]]) -> tuple[FloatArray, float | None]:
    """Compute the mean cosine similarity of the images of each pair of `samples`, and of different images in one.

    The second value is None if no sample has two images.
    """
    config = EDGES_SETTINGS.build_config(copy_count=1)
    features = [config.extract_features(config.preprocess_images(decode_pixels(sample))) for sample in samples]
    vectors = np.concatenate(features)[:, config.scored_slice].astype(np.float32)
    vectors -= vectors.mean(axis=0)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    sizes = np.array([len(sample) for sample in samples])
    sums = np.add.reduceat(vectors, np.cumsum(sizes) - sizes)
    products = sums @ sums.T
    inner_pair_count = int((sizes * (sizes - 1)).sum())
    inner_total = float(products.trace() - np.square(vectors).sum())
    return products / np.outer(sizes, sizes), inner_total / inner_pair_count if inner_pair_count else None
