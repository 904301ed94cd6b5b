"""The thresholds that steer a run, each with its reason.

Work is counted in instructions, as `codegen.kernels.cost_of_program` estimates them, and never in
seconds: a seed then decides every choice, on any machine. A core does about 6e9 a second. The
constants of a single algorithm, such as the depth of NUTS's tree, stand beside that algorithm.
"""

from __future__ import annotations

# When draws can be trusted (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021)

RHAT_GOAL = 1.01
"""The limit that they recommend."""
ESS_GOAL = 1000
"""Of the bulk. The error of a mean is then 3% of the sd."""
TAIL_ESS_GOAL = 400
"""The paper's least ESS for the 5% and 95% quantiles to have a reliable error."""
LEAST_ESS = 100
"""For a run of fixed length. Below it the estimate of the error is itself unreliable."""
SD_ERROR_GOAL = 0.04
"""The relative error of an sd, where a rare far tail holds much of the variance. Normal draws have
0.022 at the goal for the ESS. It is pursued for `REFINING_WORK`, and is never a warning."""
FEW_DIVERGENCES = 0.002
"""A share of the sweeps. The mass that so few could hide is below the error of any quantile."""
DIVERGENCE_NOISE = 3
"""They come in clusters, so an ordinary run can misjudge so small a share by this factor."""
MANY_DIVERGENCES = 0.25
"""With more, the draws are of some other distribution, and any plan without them is better."""
STUCK = 50
"""An ESS below this is mostly a count of the chains."""
MEASURED_ESS = 20
"""Below it, draws cannot tell how slow a plan is."""
UNFORGOTTEN_RHAT = 1.1
"""Above it the chains may still remember their starts, so the first half of the draws goes."""

# Which plan comes first

FEW_STATES = 16
"""Up to so many values, trying each costs no more than a discrete slice move."""
FEW_LEFT_TO_SLICES = 4
"""Gibbs sampling wins if it leaves only so many to slices, as the scales of a linear model."""
MANY_PARAMETERS, FEW_LATENT = 100, 50
"""With more parameters or fewer discrete unknowns, summing those out does not pay for NUTS."""
FEW_GROUPS, DATA_FOR_AN_EFFECT = 10, 1.5
"""With so few groups, or fewer observations for each normal effect, their variance may well be near
0, where Gibbs sampling sticks."""
MANY_STEPPED = 1000
"""Unknowns that pass through step() or the like. With more, every trajectory meets many steps."""
LEADING_PARAMETERS = 40
"""How many unknowns are looked at to tell chains, or modes, apart."""

# What work costs

COMPILE_WORK = 1.5e9
"""Planning and compiling a typical model: a quarter of a second."""
SUMMARY_COST = 1200
"""The diagnostics, for each value of each draw."""
TYPICAL_LEAPFROGS = 10
"""In a trajectory, until the real number is known."""
WORTH_THREADS = 2e7
"""Starting threads takes a tenth of this."""
WORTH_WATCHING = 1e9
"""With no threads for speed, one is still used for so much work, so that it can be stopped."""
STRETCH_WORK = 2e10
"""The most that is done at a stretch. A fit can be saved between stretches."""
VALUES_AT_ONCE = 1_000_000
"""Of the quantities that are computed from a run's draws."""


def leapfrog_overhead(coordinates: int) -> float:
    """What a leapfrog costs besides its gradient: three passes over the vectors, and the tree."""
    return 3 * coordinates + 150


def expected_gradient_price(coordinates: int, density_cost: float) -> float:
    """The work for an effective draw by NUTS, before that is compiled.

    Leapfrogs grow as the fourth root of the dimension (Beskos et al. 2013), from about 8 for one
    coordinate, and a gradient costs about two densities. The rest is the metric and the tree.
    """
    return float(8 * coordinates**0.25 * (2 * density_cost + 10 * coordinates + 600))


# The warm-up

LEAST_BURNIN, USUAL_BURNIN = 150, 1000
"""The chains pool what they learn, so the least is enough for most metrics."""
LEAST_GIBBS_BURNIN = 300
"""Single-site updates learn little, but take longer to forget a start."""
BURNIN_WORK = 3e8
"""Between those limits, the warm-up is as long as this allows."""
FIRST_WINDOW, WINDOW_GROWTH = 8, 1.6
"""Gradients make a metric from few draws, so windows start far shorter than Stan's 25."""
LAST_WINDOW = 25
"""Sweeps in which only the step size is tuned, or a tenth of the warm-up if that is more."""
WINDOW_DRAWS = 320
"""Kept from a window, over all chains. More hardly improve a metric."""
POOLING_RHAT = 1.5
"""Chains share what they learn in a window if they agree this well, and else each learns alone."""
CHECK_SWEEPS = 40
"""Of each chain, for an update that checks its tuning after the warm-up."""

ACCEPTANCE, CAREFUL_ACCEPTANCE = 0.8, 0.95
"""Stan's default, and what its users raise it to."""
FIRST_STEP = 0.25
"""A cautious step in whitened coordinates, from which adaptation starts."""
OFTEN_AT_AN_EDGE = 0.5
"""If more of the trajectories end at an edge of the support, NUTS is only a random walk."""
STEP_GAIN = 1.5
"""Of the Robbins-Monro steps: ten sweeps can change the step size a hundredfold."""
GUARDED_WINDOWS = 2
"""Steps are split only in the last windows. Before that, a bad step says the metric is bad."""
ROUGH_DOUBLINGS = 5
"""For scouts and hot replicas, whose far-flung states would take hundreds of leapfrogs."""


def early_doublings(window_sweeps: int) -> int:
    """While the metric is still poor, long trajectories teach less than they cost."""
    return 4 + window_sweeps // 8


def most_rank(coordinates: int, leapfrog_cost: float) -> int:
    """Directions of the metric. Each costs half an instruction for a coordinate, so beyond the
    first dozen they are held to the cost of the gradient."""
    return min(coordinates, max(12, min(64, int(2 * leapfrog_cost / max(coordinates, 8)))))


def metric_draws(coordinates: int, window_work: float) -> int:
    """How many draws the low-rank correction may use. Its algebra takes about 30 n^3 instructions
    for n dimensions, or twice the draws if those are fewer, and gets a fifth of the window's work.
    """
    affordable = max(160, int((window_work / 150) ** (1 / 3)))
    return WINDOW_DRAWS if coordinates <= affordable else affordable // 2


# How long a run is

QUICK_WORK = 1e8
"""It takes no time to speak of, and so may be spent on more draws than are needed."""
WORTH_OF_A_FAR_TAIL = 5
"""So many times that is spent where the density may have any shape. A mixture can hold 1% of its
mass where two components merge, which one run in eight that just meets the goals never visits."""
FEWEST_DRAWS, MOST_QUICK_DRAWS = 1400, 20_000
"""Of the first round, over all chains. Fewer seldom reach the goals."""
FIRST_LOOK = 100
"""Sweeps of each chain, after which a costly run is first judged."""
LEAST_GROWTH, MOST_GROWTH, MARGIN = 0.2, 3, 1.15
"""Each round adds what seems needed with that margin, within these multiples of the run so far."""
REFINING_WORK, MOST_REFINED_SWEEPS = 1.5e9, 200_000
"""For a rare event, a long tail or an uncertain sd, once the goals are met."""
WORTH_OF_A_WARNING = 8
"""So many times that is spent on a heavy tail or a few divergences, where it may save a warning."""
PATIENT_WORK = 2e10
"""A run that is stuck gives up after this, or is rid of its divergences for no more than this."""
SWEEPS_TO_BE_STUCK, SWEEPS_TO_GIVE_UP = 4000, 400_000
"""It gives up after no fewer sweeps than the first, and after the second however cheap they are."""
GAINING = 1.5
"""A run is still gaining if its ESS grew by this factor in the last round."""


def most_draws(ess: float) -> float:
    """Of each chain, while they mix slowly. More would only slow the diagnostics down."""
    return 4 * max(2500, 5 * ess)


# Trials of other plans

PILOT_SWEEPS = 200
"""Enough to measure a correlation time of 10 from one chain."""
AMPLE_ESS = 400
"""A quick run of fixed length that promises so much is not worth compiling another plan for."""
LEAST_BURNIN_TO_SHARE = 400
"""A given burn-in that is shorter has no room for a trial."""
TRIAL_SHARE = 0.4
"""Of a given burn-in, for each plan's warm-up and pilot."""
EXPECTED_GAIN = 2
"""A rival is tried if it promises this. Near a tie, a second warm-up costs more than it gains."""
WORTH_A_TRIAL = 4
"""A plan that promises nothing is tried when the work ahead is so many times the trial's."""
FREE_TRIALS_WORK = 6e9
"""Beyond this, the plans that are not used may cost no more than the one that is."""
RETUNING = 4
"""A second warm-up of the same plan is so many times as long."""
SHORTFALL_TO_RELEARN, MOST_SWEEPS_TO_RELEARN = 2, 8000
"""The metric is fitted to the draws if half of the run is still ahead, until those are plenty."""
MOST_REGROUPINGS = 2
"""Each drops the draws so far, so a run must not repeat it without end."""

# The search for modes

SEARCH_WORK = 3e8
"""For the climbs, and again for the scouts: a twentieth of a second each."""
LEAST_CLIMBING, MOST_CLIMBING = 3000, 30_000
"""Gradients. A run to convergence takes at least 10,000, so the least is a small part of it."""
SCOUT_SWEEPS, CONFIRMING_SWEEPS = 60, 200
"""A scout's warm-up, and a second one if the scouts then seem to be in several modes."""
SCOUT_OVERHEAD = 1e7
"""Its start and its adaptation, in Python."""
LEAST_SCOUTS, MOST_SCOUTS = 4, 16
"""Besides the chains, of which up to two count towards the least."""
NEGLIGIBLE = 9.0
"""The log of how many times lighter a mode must be to be left out, beyond the error of that.
No run of ordinary length would visit it."""
HEAVY = 4.0
"""The same, for a mode that the draws must reach."""
APART = 2.5
"""Scouts are in different modes if some parameter differs by this times the sum of their sds."""
MOST_COUNTED_MODES = 4
"""Where scouts that wander find more, they have probably not found all."""
MOST_MODES = 8
"""That jumps go between. With more, each is proposed too seldom."""
SWEEPS_IN_EACH_MODE = 400
"""To learn its metric and its centre."""
VALLEY = 3.0
"""Two labellings are separate modes if the log density halfway between is so much lower."""

# One of many fits, which starts from the tuning of another

RELEARNING_WINDOWS, SETTLING_SWEEPS = ((120, 1),), 40
"""One chain learns a metric for the new data in two windows, and then all tune the step size."""
POORLY_TUNED = 5
"""If the first round falls short by more than this, the fit starts again from nothing."""
