"""How to sample one independent part: what to integrate out first, and which move each unknown gets."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ppl.algebra.expr import Variable, count
from ppl.algebra.gradient import without_derivative
from ppl.compiler.centring import can_recentre
from ppl.compiler.compress import compress
from ppl.compiler.conditionals import finite
from ppl.compiler.conditionals.base import Conditional, NoClosedFormError, mentioning
from ppl.compiler.conditionals.conjugacy import conjugate
from ppl.compiler.conditionals.gaussian import GaussianBlock, linear_gaussian
from ppl.compiler.plan import Method, SampledComponent, Step
from ppl.errors import PplError
from ppl.graph.model import Term, Unknown

# Costs are counts of multiplications, for each evaluation of the density.
_CHEAP_BLOCK = 2_000
_BLOCK_AGAINST_MODES = 200_000  # where the chains would otherwise not mix at all
MAX_SUMMED_PER_ROW = 400
MAX_SUMMED_TOGETHER = 3  # elements in one row, past which Gibbs steps beat a table of all their values
MAX_BLOCK_PER_ROW = 60
MAX_CONJUGATE_PARENTS = 50
MAX_ELLIPTICAL = 32  # dimensions
MAX_ENUMERATED = 200  # values of each element of a plate; past this a slice step is cheaper
MIN_COMPRESSED_FOR_GIBBS = 1_000


def _rows(terms: Sequence[Term]) -> int:
    return sum(count(term.axes) for term in terms if not term.body.static)


def _is_hierarchy(unknown: Unknown) -> bool:
    return bool(unknown.axes and unknown.distribution and unknown.distribution.variables)


@dataclass
class Strategy:
    unknowns: list[Unknown]
    terms: list[Term]
    without: Collection[str]
    rough: Collection[Variable]  # in which the density jumps, or ends at a wall
    integrated: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def problem(self, moves: list[Step]) -> SampledComponent:
        return SampledComponent(tuple(self.terms), tuple(moves), tuple(self.integrated))

    @property
    def continuous(self) -> list[Unknown]:
        return [unknown for unknown in self.unknowns if not unknown.variable.integer]

    def auto(self) -> SampledComponent:
        if self._is_mean_and_covariance():
            self.compress()
            moves = self.normal_block()
            rest = [u for u in self.unknowns if not any(u in move.unknowns for move in moves)]
            return self.problem(moves + [self.single_move(unknown) for unknown in rest])
        # Summing out a change point, a model indicator or the choice between a spike and a slab first
        # would leave the normals with several modes.
        choices = {unknown.variable for unknown in self.unknowns if finite.is_finite(unknown)}
        picked = [u for u in self.continuous if u.distribution and u.distribution.variables & choices]
        if picked and linear_gaussian(picked, self.terms):
            self.integrate_normals(at_most=_BLOCK_AGAINST_MODES)
        elif 0 < sum(variable.size for variable in choices) <= MAX_SUMMED_TOGETHER:
            self.integrate_normals()
        self._reduce()
        # Beside discrete moves, exact draws mix as well as anything, and cost least.
        discrete = len(self.continuous) < len(self.unknowns)
        moves = self.normal_block() if discrete else []
        for unknown in self.unknowns:
            if discrete and not any(unknown in move.unknowns for move in moves):
                move = self.single_move(unknown)
                moves += [move] if move.conditional or unknown.variable.integer else []
        rest = [u for u in self.unknowns if not any(u in move.unknowns for move in moves)]
        if sum(unknown.variable.size for unknown in rest) == 1:
            single = self.single_move(rest[0])
            return self.problem(
                [
                    *moves,
                    single
                    if single.conditional
                    else replace(single, reason=f"{single.reason}; a lone number needs no gradient"),
                ]
            )
        moves += self.smooth_moves(rest, self.rough)
        few = sum(unknown.variable.size for unknown in self.unknowns) <= MAX_ELLIPTICAL
        if (
            few
            and [move.method for move in moves] == ["nuts"]
            and not moves[0].recentred
            and "elliptical" not in self.without
        ):
            reason = (
                f"{moves[0].reason}; warm-up tries elliptical slice steps, and keeps NUTS if they cost more"
            )
            moves = [Step("elliptical", moves[0].unknowns, reason)]
        return self.problem(moves)

    def _is_mean_and_covariance(self) -> bool:
        """They are nearly independent given the data, so exact draws in turn beat a walk through the matrix."""
        matrices = [unknown for unknown in self.unknowns if unknown.support.structure == "covariance"]
        means = [unknown for unknown in self.unknowns if unknown not in matrices]
        return (
            bool(matrices and means)
            and all(u.distribution and not u.distribution.variables for u in self.unknowns)
            and len(linear_gaussian(means, self.terms)) == len(means)
            and all(self.single_move(unknown).conditional for unknown in self.unknowns)
        )

    def nuts(self) -> SampledComponent:
        if not self.continuous:
            raise self.unsuited(
                "NUTS follows gradients", "has no continuous unknown to follow them in", "gibbs"
            )
        self.sum_out()
        self.compress()
        moves = self.smooth_moves(self.continuous, rough=())
        if all(move.method != "nuts" for move in moves):
            raise self.unsuited(
                "NUTS follows gradients", "has a density with no gradient in closed form", "gibbs"
            )
        return self.problem([self.single_move(u) for u in self.unknowns if u.variable.integer] + moves)

    def gibbs(self) -> SampledComponent:
        if _rows(self.terms) >= MIN_COMPRESSED_FOR_GIBBS:
            self.compress()
        return self.problem([self.single_move(u) for u in sorted(self.unknowns, key=lambda u: -u.stage)])

    def mh(self) -> SampledComponent:
        self.compress()
        moves = [
            Step("mh", (u,), "symmetric jumps between whole numbers")
            for u in self.unknowns
            if u.variable.integer
        ]
        if self.continuous:
            moves.append(
                Step(
                    "mh",
                    tuple(self.continuous),
                    "one joint proposal on the unconstrained scale, fitted in warm-up",
                )
            )
        return self.problem(moves)

    def importance(self, from_prior: bool) -> SampledComponent:
        if from_prior:
            if any(not (u.distribution and u.distribution.normalised) for u in self.unknowns):
                cause = "importance sampling from the prior must draw from it, and this prior cannot be drawn from"
                vague = next(u for u in self.unknowns if not (u.distribution and u.distribution.normalised))
                raise PplError("unsuitable-method", cause, vague.span, "use `--proposal adapted`")
            self.terms = [term for term in self.terms if term.origin.role in ("likelihood", "factor")]
        else:
            self.sum_out()
        self.compress()
        reason = (
            "drawn from the prior, and weighted by the likelihood"
            if from_prior
            else "drawn from a t distribution fitted in warm-up, and weighted"
        )
        return self.problem([Step("importance", tuple(self.unknowns), reason)])

    def as_written(self, method: Method, reason: str) -> SampledComponent:
        self.compress()
        return self.problem([Step(method, tuple(self.unknowns), reason)])

    def rejection(self) -> SampledComponent:
        return self.as_written(
            "rejection", "each proposal is kept with the chance that the envelope gives it"
        )

    def inversion(self) -> SampledComponent:
        return self.as_written("inversion", "a uniform draw is put through the inverse of its CDF")

    def _reduce(self) -> None:
        self.sum_out()
        self.compress()
        self.integrate_normals()
        self.integrate_conjugates(self.continuous)

    def grid(self) -> SampledComponent:
        self._reduce()
        return self.as_written("grid", "the density is evaluated in every cell of a grid")

    def smc(self) -> SampledComponent:
        self._reduce()
        return self.as_written("smc", "particles are tempered from across the prior to the posterior")

    def vi(self) -> SampledComponent:
        self._reduce()
        return self.as_written("vi", "the normal nearest the posterior, on the unconstrained scale")

    def laplace(self) -> SampledComponent:
        self._reduce()
        if len(self.continuous) < len(self.unknowns):
            raise self.unsuited(
                "a normal is continuous", "has whole numbers that cannot be summed out", "auto"
            )
        return self.as_written("laplace", "a normal at the mode, on the unconstrained scale")

    def unsuited(self, need: str, lack: str, instead: str) -> PplError:
        cause = f"{need}, and the part of the model with `{self.unknowns[0].name}` {lack}"
        return PplError(
            "unsuitable-method", cause, self.unknowns[0].span, f"use `--method {instead}` or `--method auto`"
        )

    def integrate(self, conditional: Conditional) -> None:
        self.integrated.append(Step("integrated", conditional.unknowns, conditional.reason, conditional))
        self.unknowns = [unknown for unknown in self.unknowns if unknown not in conditional.unknowns]
        self.terms = conditional.eliminate(self.terms)

    def compress(self) -> None:
        if "compress" not in self.without:
            before, self.terms = _rows(self.terms), compress(self.terms)
            if (after := _rows(self.terms)) < 0.8 * before:
                self.notes.append(f"The density's {before:,} rows are compressed to {after:,}.")

    def sum_out(self) -> None:
        candidates = [unknown for unknown in self.unknowns if finite.is_finite(unknown)]
        if "sum-out" in self.without or not candidates or not self.continuous:
            return
        most = MAX_SUMMED_PER_ROW * _rows(self.terms)
        for group in [candidates, *([u] for u in candidates if len(candidates) > 1)]:
            with contextlib.suppress(NoClosedFormError):
                variables = [unknown.variable for unknown in group]
                if all(unknown in self.unknowns for unknown in group):
                    tables = finite.factors(mentioning(self.terms, variables), variables)
                    if all(len(reads) <= MAX_SUMMED_TOGETHER for _, reads in tables):
                        self.integrate(finite.sum_out(group, self.terms, most))

    def _without_latent_children(self, candidates: list[Unknown]) -> list[Unknown]:
        """Integrating out the parent of an unknown that stays would tie that unknown's elements together."""
        while True:
            staying = [u for u in self.unknowns if u not in candidates and u.distribution]
            parents = {variable for u in staying if u.distribution for variable in u.distribution.variables}
            if not any(unknown.variable in parents for unknown in candidates):
                return candidates
            candidates = [unknown for unknown in candidates if unknown.variable not in parents]

    def integrate_normals(self, at_most: int = _CHEAP_BLOCK) -> None:
        if "gaussian" in self.without:
            return
        normals = self._without_latent_children(linear_gaussian(self.unknowns, self.terms))
        variables = {unknown.variable for unknown in normals}
        others = [unknown for unknown in self.unknowns if unknown not in normals]
        if (
            not normals
            or not others
            or sum(u.variable.size for u in others if u.variable.integer) > MAX_CONJUGATE_PARENTS
        ):
            return
        # Without a shared spread there is no funnel, and NUTS learns the correlations for less.
        funnel = any(u.distribution and u.distribution.variables - variables for u in normals)
        if not funnel:  # but another plate may have one, as the weights behind a Student t do
            before = len(self.integrated)
            self.integrate_conjugates([unknown for unknown in others if _is_hierarchy(unknown)])
            if len(self.integrated) > before:
                self.integrate_normals()
                return
        with contextlib.suppress(NoClosedFormError):
            block = GaussianBlock(normals, self.terms)
            affordable = MAX_BLOCK_PER_ROW * _rows(block.terms) if funnel else 0
            if block.scale or block.work <= max(at_most, affordable):
                self.integrate(block)

    def integrate_conjugates(self, candidates: list[Unknown]) -> None:
        for unknown in () if "conjugate" in self.without else sorted(candidates, key=lambda u: -u.stage):
            if len(self.unknowns) == 1 or not self._without_latent_children([unknown]):
                continue
            with contextlib.suppress(NoClosedFormError):
                found = conjugate(unknown, self.terms)
                discrete = sum(variable.size for variable in found.given if variable.integer)
                if (
                    not found.truncated
                    and discrete <= MAX_CONJUGATE_PARENTS
                    and (_is_hierarchy(unknown) or discrete)
                ):
                    self.integrate(found)
                    self.compress()

    def normal_block(self) -> list[Step]:
        normals = [] if "gaussian" in self.without else linear_gaussian(self.unknowns, self.terms)
        with contextlib.suppress(NoClosedFormError):
            if len(normals) > 1:
                block = GaussianBlock(normals, self.terms)
                return [Step("gibbs", block.unknowns, block.reason, block)]
        return []

    def single_move(self, unknown: Unknown) -> Step:
        """A draw from the full conditional, where that is known; otherwise a slice step."""
        found: Conditional
        if unknown.variable.integer:
            if not finite.is_finite(unknown) or (
                unknown.axes and finite.values_of(unknown.variable) > MAX_ENUMERATED
            ):
                return Step("slice", (unknown,), "a whole number with too many values to list")
            with contextlib.suppress(NoClosedFormError):
                found = finite.sum_out([unknown], self.terms, MAX_SUMMED_PER_ROW * _rows(self.terms))
                return Step("enumeration", (unknown,), found.reason, found)
            return Step(
                "enumeration",
                (unknown,),
                f"each element's {finite.values_of(unknown.variable):,} values are weighed in turn",
            )
        try:
            found = conjugate(unknown, self.terms)
            if not found.truncated:
                return Step("gibbs", (unknown,), f"given the rest, {found.reason}", found)
            reason = f"given the rest, {found.reason}"
        except NoClosedFormError as obstacle:
            reason = f"not conjugate: {obstacle}"
            with contextlib.suppress(NoClosedFormError):
                if "gaussian" not in self.without and linear_gaussian([unknown], self.terms):
                    found = GaussianBlock([unknown], self.terms)
                    return Step("gibbs", (unknown,), found.reason, found)
        return Step("slice", (unknown,), reason)

    def smooth_moves(self, unknowns: list[Unknown], rough: Collection[Variable]) -> list[Step]:
        """NUTS for those in which the density is smooth."""
        variables = [unknown.variable for unknown in unknowns]
        awkward = without_derivative([term.body for term in mentioning(self.terms, variables)])
        smooth = [u for u in unknowns if u.variable not in rough and u.variable not in awkward]
        moves = []
        for unknown in unknowns:
            if unknown not in smooth:
                why = "the density has no gradient in it in closed form"
                why = "the density jumps, or ends, as it changes" if unknown.variable in rough else why
                single = self.single_move(unknown)
                moves.append(single if single.conditional else Step("slice", (unknown,), why))
        if smooth:
            live = [unknown.variable for unknown in self.unknowns]
            recentred = tuple(u for u in smooth if "recentre" not in self.without and can_recentre(u, live))
            size = sum(unknown.variable.size for unknown in smooth)
            reason = f"a smooth density in {size:,} dimension{'s' * (size > 1)}"
            if recentred:
                names = ", ".join(dict.fromkeys(unknown.name for unknown in recentred))
                reason += f"; warm-up sets how far {names} is centred, by how much its data say"
            moves.append(Step("nuts", tuple(smooth), reason, recentred=recentred))
        return moves
