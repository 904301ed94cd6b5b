"""Seeded random models over the catalog, with proper and moderate priors.

A model is a few parameters, then effects in a loop over groups, then observations. Every argument
is an expression of the right kind in what came before.
"""

import re
from dataclasses import dataclass

import numpy as np

# Each argument names its kind: r real, p positive, u in (0, 1), c a fixed number above 2, n a count.
LAWS = {
    "r": [
        "dnorm({r}, {p})", "dnorm({r}, {p})", "dnorm({r}, {p})", "dt({r}, {p}, {c})", "dlogis({r}, {p})",
        "ddexp({r}, {p})", "dnorm({r}, {p}) T(-1, 2)", "dnorm({r}, {p}) T(, 1)", "dunif(-2, {p})",
        "dlogis({r}, {p}) T(-0.5, )", "dtriang(-2, 0, {p})", "dtrap(-3, -1, 0, {p})", "dgev({r}, {p}, 0.1)",
        "dnt({r}, 2, 6)", "dnormmix(c({r}, 0.5), c({p}, 1), c(1, 2))",
    ],
    "p": [
        "dgamma({c}, {p})", "dgamma({c}, {p})", "dgamma(1 + {p}, {c})", "dlnorm({r} / 4, 2 + {p})", "dexp({p})",
        "dweib({c}, {p})", "dchisqr({c})", "dnorm({r}, {p}) T(0.2, )", "dunif(0.3, 1 + {p})", "dpar(3 + {p}, 0.5)",
        "dgen.gamma({c}, {p}, 2)", "df(8 + {p}, 12)", "dgamma({c}, {p}) T(0.2, 4)", "dnchisqr({c}, {p})",
        "dweib3({c}, {p}, 0.2)", "dgpar(0.3, {p}, 0.1)", "dscaled.gamma({p}, {c}) T(0.1, 10)",
    ],
    "u": ["dbeta({c}, {c})", "dbeta(1 + {p}, 1 + {p})", "dunif(0, 1)", "dbeta({c}, 1 + {p}) T(0.1, 0.9)"],
    "n": [
        "dbern({u})", "dbern({u})", "dbin({u}, {n})", "dbin({u}, 4)", "dpois({p})", "dpois({p})",
        "dnegbin(0.3 + 0.6 * {u}, {c})", "dgeom0(0.3 + 0.6 * {u})", "dbetabin(1 + {p}, {c}, 3)",
        "dpois({p}) T(, 5)", "dhyper(4, 5, 3, {p})", "dpick({u}, 0, 2)", "dgampois({p}, {c})",
    ],
    "k": ["dcat(share[])", "dcat(c({p}, 1, {p}))", "dcat(table[{k}, ])", "dordered.logit({r}, c(-1, 1))"],
}  # fmt: skip
FORMS = {
    "r": [
        "{r}", "{r}", "{r}", "{r} + {r}", "{r} + {x} * {r}", "{r} * {x}", "log({p})", "level[{k}]", "{u} - {r}",
        "sin({r})", "min({n}, 3) / 2", "max({r}, -1)", "{r} * step({r})", "mean(level[])", "{r} * {u}",
    ],
    "p": ["{p}", "{p}", "{p}", "{p} * {w}", "exp({r} / 3)", "sqrt({p})", "0.5 + {u}", "1 / (0.2 + {p})", "1 + min({n}, 2)"],
    "u": ["{u}", "{u}", "1 - {u}", "ilogit({r})", "0.02 + 0.96 * phi({r})", "{u} * {u}", "share[{k}]", "1 / (1 + {p})"],
    "n": ["{n}", "{n}", "2 + {n}"],
    "k": ["{k}"],
}  # fmt: skip
# Half of the models keep to these, so that the conjugate and exact paths are well covered.
TEXTBOOK_LAWS = {
    "r": ["dnorm({r}, {p})"],
    "p": ["dgamma({c}, {p})", "dgamma({c}, 3)", "dexp({p})", "dlnorm({r} / 4, 4)"],
    "u": ["dbeta({c}, {c})", "dunif(0, 1)", "dbeta(1 + {p}, 2)"],
    "n": [
        "dbern({u})",
        "dbin({u}, 4)",
        "dbin({u}, {n})",
        "dpois({p})",
        "dpois({p})",
        "dnegbin({u}, 1)",
    ],
    "k": ["dcat(share[])", "dcat(table[{k}, ])"],
}
TEXTBOOK_FORMS = {
    "r": ["{r}", "{r}", "{r} + {r}", "{r} + {x} * {r}", "level[{k}]"],
    "p": ["{p}", "{p}", "{p} * {w}"],
    "u": ["{u}", "{u}", "1 - {u}"],
}
NUMBERS = {
    "r": ["0", "0.5", "-1"],
    "p": ["0.5", "1", "2"],
    "u": ["0.3", "0.6"],
    "n": ["2", "5"],
    "k": ["1", "3"],
}
_NODE = r"v\d|share|table|level"
NOT_IN_JAGS = re.compile(r"dtriang|dtrap|dgev|dweib3|dgpar|dgeom0|dgampois|dhyper|dpick|dscaled")


@dataclass
class RandomModel:
    statements: list
    data: dict
    observed: list

    @property
    def text(self):
        return "model {\n" + "\n".join(self.statements) + "\n}\n"

    def disguised(self, rng):
        """The same model with its statements shuffled and every v3 renamed, and the renaming."""

        def renamed(text):
            return re.sub(r"\bv(\d+)", lambda match: f"node.{99 - int(match[1])}", text)

        statements = [renamed(self.statements[k]) for k in rng.permutation(len(self.statements))]
        return RandomModel(statements, self.data, list(map(renamed, self.observed))), renamed


class _Writer:
    def __init__(self, rng):
        self.rng, self.statements, self.count, self.observed = rng, [], 0, []
        self.scalars = {kind: [] for kind in LAWS}
        self.effects = {kind: [] for kind in LAWS}
        self.laws, self.forms = (
            (LAWS, FORMS) if rng.random() < 0.5 else (TEXTBOOK_LAWS, TEXTBOOK_FORMS)
        )
        self.groups, self.rows = int(rng.integers(2, 6)), int(rng.integers(3, 20))

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def leaf(self, kind, index):
        if kind in "xw":
            return f"{kind}[{'j' if index == 'j' else 'i'}]" if index else "0.7"
        if kind == "c":
            return self.pick(["3", "4.5", "6"])
        effects = [f"{name}[{index}]" for name in self.effects[kind]] * 8 if index else []
        return self.pick([*self.scalars[kind] * 5, *effects, self.pick(NUMBERS[kind])])

    def filled(self, template, index, nested=True):
        def part(match):
            kind = match[1]
            if nested and kind in self.forms and (form := self.pick(self.forms[kind])) != match[0]:
                return f"({self.filled(form, index, nested=False)})"
            return self.leaf(kind, index)

        return re.sub(r"\{(\w)\}", part, template)

    def parameter(self):
        kind, name = self.pick("rrrpppuunk"), self.name()
        self.statements.append(f"{name} ~ {self.filled(self.pick(self.laws[kind]), None)}")
        self.scalars[kind].append(name)

    def effect(self):
        kind, name, style = self.pick("rrrpunk"), self.name(), self.rng.random()
        first = f"{name}[1] ~ {self.filled(self.pick(self.laws[kind]), None)}"
        if style < 0.2 and kind in "rkn":
            steps = {
                "r": f"dnorm(0.7 * {name}[j - 1], {{p}})",
                "k": f"dcat(table[{name}[j - 1], ])",
                "n": f"dbern({{u}} * (0.5 + min({name}[j - 1], 1)) / 2)",
            }
            self.statements += [
                first,
                f"for (j in 2:G) {{ {name}[j] ~ {self.filled(steps[kind], 'j')} }}",
            ]
        elif style < 0.35 and kind == "r":
            law = self.pick(
                [
                    "dmnorm(level[1:2], Omega[, ])",
                    "dmnorm(c({r}, 0), R[, ])",
                    "dmt(level[2:3], Omega[, ], 6)",
                    "dmnorm.vcov(level[1:2], Omega[, ])",
                ]
            )
            other, pair = self.name(), self.name()
            self.statements.append(
                f"for (j in 1:G) {{ {pair}[j, 1:2] ~ {self.filled(law, 'j')}  {name}[j] <- {pair}[j, 1]  {other}[j] <- {pair}[j, 2] }}"
            )
            self.effects[kind].append(other)
        elif style < 0.45 and kind in "rpu":
            self.statements.append(
                f"for (j in 1:G) {{ {name}[j] <- {self.filled(self.pick(self.forms[kind]), 'j')} }}"
            )
        else:
            self.statements.append(
                f"for (j in 1:G) {{ {name}[j] ~ {self.filled(self.pick(self.laws[kind]), 'j')} }}"
            )
        self.effects[kind].append(name)

    def observation(self):
        name, style = self.name(), self.rng.random()
        if style < 0.1:
            law = self.pick(
                [
                    "dmnorm(c({r}, {r}, 0), inverse(S[, ]))",
                    "dmulti(share[], 5)",
                    "dmulti(c({p}, 1, {p}), 4)",
                    "ddirch(c(2, 1 + {p}, 3))",
                ]
            )
            body = f"{name}[i, 1:3] ~ {self.filled(law, 'g[i]')}"
        elif style < 0.17:
            hidden = self.name()
            body = f"{hidden}[i] ~ {self.filled(self.pick(self.laws['r'][:6]), 'g[i]')}  {name}[i] ~ dinterval({hidden}[i], c(-0.5, 0.5))"
        else:
            laws = [
                self.filled(self.pick(self.laws[self.pick("rrrpunnnk")]), "g[i]") for _ in range(4)
            ]
            body = f"{name}[i] ~ {max(laws, key=lambda law: len(re.findall(_NODE, law)))}"
        self.statements.append(f"for (i in 1:N) {{ {body} }}")
        self.observed.append(name)


def random_model(seed):
    rng = np.random.default_rng(seed)
    writer = _Writer(rng)
    for step, most in ((writer.parameter, 4), (writer.effect, 3), (writer.observation, 2)):
        for _ in range(rng.integers(step != writer.effect, most + 1)):
            step()
    text = " ".join(writer.statements)
    extras = {
        "share": "share[1:3] ~ ddirch(c(2, 3, 2))",
        "table": "for (k in 1:3) { table[k, 1:3] ~ ddirch(c(2, 2, 2)) }",
        "level": "for (k in 1:3) { level[k] ~ dnorm(k / 2 - 1, 2) }",
        "Omega": writer.pick(
            ["Omega[1:2, 1:2] ~ dwish(R[, ], 6)", "Omega[1:2, 1:2] ~ dwish(3 * R[, ], 9)"]
        ),
    }
    size = max(writer.rows, writer.groups)
    data = {
        "N": writer.rows,
        "G": writer.groups,
        "g": rng.integers(1, writer.groups + 1, writer.rows),
        "x": rng.normal(size=size).round(1),
        "w": rng.choice([0.5, 1, 2], size),
        "R": np.array([[4, 1], [1, 3]]),
        "S": np.eye(3) + 0.4,
    }
    statements = writer.statements + [line for name, line in extras.items() if f"{name}[" in text]
    used = {name: x for name, x in data.items() if re.search(rf"\b{name}\b", " ".join(statements))}
    return RandomModel(statements, used, writer.observed)
