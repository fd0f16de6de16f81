"""With the prior as the proposal, an importance weight is the likelihood alone."""

from ppl.compiler.component import Component, Pass
from ppl.compiler.samplers import FROM_PRIOR
from ppl.errors import PplError


class CancelPrior(Pass):
    def applies(self, component: Component) -> bool:
        return component.sampler is FROM_PRIOR

    def run(self, component: Component) -> None:
        if vague := [u for u in component.unknowns if not (u.distribution and u.distribution.normalised)]:
            cause = (
                "importance sampling from the prior must draw from it, and this prior cannot be drawn from"
            )
            raise PplError("unsuitable-method", cause, vague[0].span, "use `--proposal adapted`")
        component.terms = [term for term in component.terms if term.origin.role in ("likelihood", "factor")]
