"""One record a family, and the ways to build one distribution from others."""

from ppl.distributions import certain, continuous, discrete, multivariate, noncentral
from ppl.distributions.family import Family

FAMILIES: dict[str, Family] = {
    name: family
    for module in (continuous, discrete, multivariate, noncentral, certain)
    for family in vars(module).values()
    if isinstance(family, Family) and family.public
    for name in (family.name, *family.short_names)
}
