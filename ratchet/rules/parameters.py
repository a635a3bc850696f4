"""Every tuned number of the keep rule; docs/verdicts.md has the model. Sizes are in sd, the noise of one run."""

# Noise
WINDOW = 32  # contrasts that are pooled
LEARNED = 4  # the most that one trial adds for each tree, so that no one edit fills the pool
CLIP = 3.5, 12.0  # a contrast counts as at most a + b / n^2 times the median of the n in the pool
PRIOR_DF = 16  # the most weight that the pool has against a trial's own contrasts
OTHER_SCALE = 4.5  # the log likelihood ratio from which two sets of contrasts have different scales
SUSPECT = 2.5  # the same, where an error costs only runs: for pairing by seed, and for doubting the pool
PAIRED_FLOOR = 0.03  # each degree of freedom can show pairing to leave this share of the noise, and no less
COARSE_FLOOR = 0.3  # where scores tie by chance, a scale can be shown to be this share of another, and no less
TRIM = 0.2  # of a timing's ratios, at each end

# Drift
WARY_RATE, SHIFT_RATE = 0.02, 0.001  # one-sided: how often a steady machine is suspected, and said to have shifted
WARY = 4.0  # how much stricter a suspicion makes the test, since a shift gets every edit past the first run
FALLEN_RUNS = 4  # of a checkpoint whose fall is all of an edit's lead. One that diverges seldom does so often in a row
SPIKE = 4.0  # an earlier run of the checkpoint this far from the median of its last three no longer counts
LOSSES = 6  # the checkpoint runs again after this many clear losses in a row, and after each doubling of them
CLEAR = 1.5  # standard errors: a clear loss, or a surrogate's clear leaning
AGE = 30  # and after this many trials without a run
KEPT_SHARE = 1 / 3  # a keep is reopened when later runs leave less than this of its gain

# The next run
BASELINE_RUNS, TIMED_BASELINE_RUNS = 3, 6
DEAR_RUNS, TIMED_RUNS, MOST_RUNS = 8, 12, 200  # the default budget: the least, the least for a timing, and the most
GUARD_RUNS, TIMED_GUARD_RUNS = 4, 18  # what guards may add: a keep should not founder on a baseline not yet run
OVERTIME, LEADING = 4, 1.0  # times the default budget, for a timing that leads by so many standard errors
OVERHEAD = 0.1  # seconds that a run costs beyond its own
# A look errs at `false_keep_rate` over STRICTNESS. A thorough test has more looks, so that grows with its budget.
STRICTNESS, STRICTEST = 12.0, 50.0
EARLIEST = 0.06  # the share of that rate which its first looks get
ROUGH_DF = 3.0  # with so many degrees of freedom, half the price will do
PRICE, SUNK_PRICE = 4.8, 3.0  # the lead that is worth a dear run: the second, and later ones
HOPE = 0.025  # cheap runs go on until the chance of a gain that matters is below this
REACH = 0.75  # no gain matters that is under this share of what the whole budget could prove
RESOLUTION, FINEST, COARSEST = 0.02, 0.7, 1.5  # by default a share of the score, between these; a timing has no finest
CONFIRMATIONS = 10  # cheap runs of a noisy winner. An edit that fails three runs in ten passes them 3% of the time
TIMED_PAIRS = 3  # the fewest behind a keep; a discard may have one less
PATIENCE = 0.25  # the share of its budget before which only a very clear loss ends a timing
TOLERANCE = {"score": 1.5, "hold": 2.0}  # the loss that "no worse" rules out, unless the margin is larger
WARM_UP_SECONDS = 30.0  # a longer run is its own warm-up
FAR_SLOWER = 3.0, 10.0  # a run is cut short at this many times the checkpoint's seconds, and this many more

# Near misses
NEAR_MISS = 0.9  # the lead, in standard errors, from which an edit waits
MERGE_AT = 9.0  # the sum of such leads at which they are tested together
LAST_MERGE_AT = 2.5  # and at the end of a loop
WAITING = 32  # enough for the slim leads of several batches

# Surrogates
CHEAP_SURROGATE = 0.4  # of the deciding tier's seconds: under this, its slim leads wait instead of going on
REPEATABLE = 0.12  # and under this, they are repeated there first
SURROGATE_WEIGHT = 0.5  # of a lead there, in that sum: its merges cost as much, and its leads are bought for less
SURROGATE_PRICE = 1.5  # the lead on a cheap surrogate that is worth repeating there
CLIMB = 6.0, 10.0  # and that which is worth the dear tier; the second where the surrogate is repeatable
DISTRUST, MOST_CREDIT = -2.0, 5.0  # log odds that it predicts. Below the first it turns nothing away
AUDITS = 0.01, 0.25  # the least and the greatest share of its rejects that go on anyway
TIES = 4  # in a row, after which its ties are audited like its clear losses
SAMPLE = 0.3  # the share of candidates on which a distrusted one still runs, to earn trust back
# The log likelihood ratio of "it predicts" to "it does not", by the surrogate's leaning and then the decider's.
CREDIT = {
    (1, 1): 1.3, (1, 0): -0.5, (1, -1): -1.6,
    (0, 1): -0.6, (0, 0): 0.05, (0, -1): -0.3,
    (-1, 1): -2.6, (-1, 0): -0.5, (-1, -1): 1.2,
}  # fmt: skip

# Reporting
LUCK_BAR = 5.0  # standard errors: the lead that a keep is taken to have been picked for
JUMP, FIRST_JUMP = 5.0, 10.0  # times the largest of two or more kept gains; before those, the ratio of the two scores
