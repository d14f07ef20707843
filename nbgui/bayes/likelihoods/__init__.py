"""The likelihoods p(x | y), which implement the interface in `base`."""

from collections.abc import Callable

from nbgui.bayes.likelihoods.base import Likelihood
lazy from nbgui.bayes.likelihoods.categorical import CategoricalLikelihood
lazy from nbgui.bayes.likelihoods.conditional import ConditionalLikelihood
lazy from nbgui.bayes.likelihoods.correlated import CorrelatedLikelihood
lazy from nbgui.bayes.likelihoods.gaussian import GaussianLikelihood
lazy from nbgui.bayes.likelihoods.kernel import KernelLikelihood
lazy from nbgui.bayes.likelihoods.text import TextLikelihood
lazy from nbgui.bayes.likelihoods.weighted.likelihood import WeightedLikelihood

# The keys are stored in model files. Each class is imported when its function is first called.
_CLASS_LOADERS: dict[str, Callable[[], type[Likelihood]]] = {
    "gaussian": lambda: GaussianLikelihood,
    "kernel": lambda: KernelLikelihood,
    "correlated": lambda: CorrelatedLikelihood,
    "categorical": lambda: CategoricalLikelihood,
    "conditional": lambda: ConditionalLikelihood,
    "weighted": lambda: WeightedLikelihood,
    "words": lambda: TextLikelihood,
}


def get_likelihood_class(name: str) -> type[Likelihood]:
    """Return the likelihood class that model files store as `name`."""
    if name not in _CLASS_LOADERS:
        raise ValueError(f"a likelihood's `name` should be one of {', '.join(_CLASS_LOADERS)}, got {name!r}")
    return _CLASS_LOADERS[name]()
