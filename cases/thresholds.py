"""Every number that can change a verdict, each with its reason.

They stand in the lowest folder because the reference, the workers, the judge and the reports all read them.
A gap is measured in envelopes, and u is the unit roundoff of the type that a case is judged in.
"""

# Gaps

# A gap of more envelopes than this is a difference. Right implementations have stayed below 5.2.
THRESHOLD = 8.0
# Eight noisy runs now and then underestimate the spread threefold, so a smaller gap gets more runs.
CLOSE_CALL = 4 * THRESHOLD
# Two noisy runs are enough to tell a gap of this size from rounding.
CLEAR_GAP = 30 * THRESHOLD
# Two twins also settle a gap below this. Six more that never moved would only halve the root mean square.
SETTLED_BY_TWO = THRESHOLD / 2
# The noisy runs, or shaken twins, that an envelope usually comes from.
RUNS = 8
# An envelope of this many times √u, as a share of the output, means that rounding decides it. It is 0.001 in float32.
VISIBLE = 4
# In a half type, eight such envelopes are a quarter of the output.
MOST_VISIBLE = 1 / 32
# int8 is so coarse that its usual envelope is above that.
MOST_VISIBLE_IN_INT8 = 1 / 4
# An output counts for nothing in a case where rounding decides more than this share of its values.
MOST_UNJUDGED_VALUES = 0.5

# The verdict

# A pass needs this many cases that agree, unless fewer were asked for.
FEWEST_AGREEING = 5
# It also needs this share of all cases, those that were refused or chaotic included.
LEAST_AGREEING_SHARE = 0.5
# A cause is named only if this many fresh cases agree once it is accounted for.
FEWEST_CONFIRMING = 5

# How much runs

# Without --cases, the generated cases of one trial may cost this many multiplications. One core does them in about a
# second, and twins, gradients and float64 take several times that. Models of 1.5 million weights still get all cases.
MOST_WORK = 4e10
# Each call also reads all weights, and may copy or rearrange them, which costs as much as this many steps of one row.
WORK_OF_A_CALL = 100
# A case of a cell draws its weights, sends them, and has their gradients judged. That costs this many steps of one row.
WORK_OF_A_CELL = 500
# Trial calls show which axes and sizes a model takes. They are made smaller if the example costs more multiplications.
MOST_WORK_OF_A_TRIAL = 1e9
# Its long axes are then cut to this size, if the model takes that.
SHORT_TRIAL = 32
# The search for a call ends after so many rejected guesses: the most for a small model, the fewest for a large one.
FEWEST_GUESSES, MOST_GUESSES = 500, 10_000
# Between the two, the number of guesses times the number of weights stays below this.
MOST_WORK_OF_GUESSING = 3e8

# Cells

# A gradient is not judged where a value lies within this many roundings of a kink, such as that of a ReLU.
KINK_MARGIN = 8.0
# The one rough run of a large case settles a gap below this.
SURELY_ROUNDING = THRESHOLD / 4
# It also settles a gap above this.
SURELY_NO_ROUNDING = 32 * THRESHOLD
# A side that leaks its state counts as flushed once that state is this small.
FLUSHED = 1e-11
# A slow state may stall this many u from its fixed point.
SETTLED = 16
# An activation that is off by more u than this is an approximation. TensorFlow's tanh is off by 8.1.
EXACT_ACTIVATION = 8.5
# An activation that is off by more than this is another function. A hard sigmoid is off by at least 0.056.
LARGEST_APPROXIMATION = 0.05

# The envelope of a whole model

# Twins are shaken by this share, which is far above float32's rounding and still small enough to act in proportion.
SHAKE = 2.0**-14
# Where a shake comes out this many times larger, the model may be chaotic behind a function that squashes.
SENSITIVE = 64
# Such a model also gets twins that are shaken by only this share of `SHAKE`, which is 8 u of float32.
FINE_SHAKE = 2.0**-7
# A product rounds each partial sum, and kernels add up at most about this many terms in a row.
LONGEST_SUM = 1024
# The envelope of whole numbers. A difference of 1 is far outside it.
WHOLE_NUMBERS = 0.01
# Kernels may flush a smaller number to zero.
SMALLEST_NUMBER = 1e-38
# A column counts as being as large as another that is at most this many times larger. A few examples may be small.
NEAR_COLUMNS = 8
# The same for the range of a column, which a unit that is always shut hardly shows.
NEAR_RANGES = 64
# Where the columns of an output cannot be told apart, the size of this share of them, the smallest, counts for all.
SMALL_COLUMNS = 0.1
# A value that is at least this large, and this many times larger than all others, fills a masked place.
FILL = 1000
# To find an output's range, the weights are divided by this and the inputs are multiplied by it.
RANGE_FACTOR = 16
# An output has no range if those inputs make it this many times larger.
STILL_GROWS = 4
# A sound formula loses at most this many u for each step, as a running sum of logarithms does.
LOSS_PER_STEP = 4
# With a fixed length, only this many steps count. No shorter case could tell a larger loss from a half type's.
STEPS_THAT_COUNT = 16
# A backward pass loses far more than its forward pass: up to this share of the largest gradient.
MOST_LOSS_OF_GRADIENTS = 2e-3
# In a float64 run, a constant that one side keeps in float32 may move an output by this share.
CONSTANTS_IN_FLOAT32 = 2.0**-26
# In a float64 run, weights that both sides hold alike are taken to be rounded by this share.
SAME_WEIGHTS = 2.0**-44
# A side runs in float64 throughout if its second difference is below this share of the output. float32 leaves 1e-8.
SMOOTH = 1e-9
# The share by which the inputs are moved for that second difference.
SMOOTH_STEP = 2.0**-20
# A mean or a spread of fewer values than this says nothing.
FEWEST_VALUES = 32
# Chaotic values cannot be compared, but their spread can. B's may be this many times narrower than any twin's.
NARROWER_SPREAD = 8
# A kink is shown if A's own gradient jumps by at least this share of the gap when the inputs are nudged.
KINK_JUMP = 1 / 4
# On either side of the kink, at most this share of the gap may be left.
KINK_REST = 1 / 16

# Narrow types

# Clipping is a cause if clipping the original in the same way leaves at most this share of the gap.
LEFT_BY_CLIPPING = 0.5
# Beside another fault, clipping an input is a cause if it narrows the gap and moves an output by this share.
CLIPPING_THAT_MATTERS = 0.1
# A state passes a bound if it goes this many times as far. Rounding to 8 bits moves an extreme by far less.
PAST_A_BOUND = 1.1
# Within its bounds, a saturating state still follows the original's: their gap is at most this share of its size.
SATURATED_STATE_IS_OFF_BY = 0.25

# The controls

# The changes that are planted in the recurrent weights, smallest first. A run that misses the last one is blind.
PLANTED = (0.001, 0.05)
# The same where a narrow type or noise is allowed. In a weak recurrence, float16's envelope hides a change of 50%.
PLANTED_IF_COARSE = (0.05, 0.25, 1.0)
# A column varies if two examples differ in it by more than this share of its size.
VARIES = 2.0**-14

# Causes from outputs alone

# The reference stands in for a model's layers only if the outputs then stay within this share of their size.
STAND_IN_GAP = 1e-3
# A planted model rounds otherwise than the model itself. The search allows for this share of a column's size, and
# the judge then decides.
SEARCH_MARGIN = 2e-5
# A planted fault may make a model more sensitive to rounding than that allows for. So the judge also sees a suspect
# that gets this share of the values right, and none wrong by more than so many margins.
NEARLY_ALL, NEARLY_RIGHT = 0.8, 1000
# The search starts no further batch of suspects once they have cost about so many products, which take half a minute.
MOST_SEARCH_COST = 3e10
# The outputs that a cause reproduces must hold so many bits that the unchanged model gets wrong. A search tries up
# to 2**15 suspects.
EVIDENCE_BITS = 32
# Each number that was fitted to those outputs needs so many more.
BITS_OF_A_NUMBER = 16
# A fitted curve for tanh and the sigmoid may leave this share of the gap, on outputs that it was not fitted to.
CURVE_LEAVES = 0.1
# It needs this many outputs for each of its knots.
VALUES_OF_A_KNOT = 8
# Where no approximation is reproduced and one is allowed, each activation may be off by about this much. With
# `THRESHOLD`, that covers fine tables and the rational functions of audio codecs, which stay below 1e-4.
FINE_APPROXIMATION = 2e-5

# Weights

# Two tensors are equal within so many roundings, which an exporter's own arithmetic may add.
WEIGHT_ROUNDINGS = 4
# Weights that no output shows to differ are blamed only beyond one of these two shares of their size. Below the first
# lies an untrained batch norm that was folded, which scales a kernel by 0.9995 in Keras. Below the second lies a table
# of sines that each framework computes for itself: at position 5,000, float32 leaves it off by up to 0.001.
WEIGHTS_OFF_ON_AVERAGE = 1e-3
WEIGHTS_OFF_IN_ONE_VALUE = 4e-3
# Above this correlation, one tensor is a changed copy of the other. Independent ones of 64 values stay below 0.6.
RELATED_WEIGHTS = 0.9
# Above this correlation, a matrix was scaled as a whole or changed in a few values. A trained norm leaves it lower.
SCALED_AS_A_WHOLE = 0.99999
# The chance that two independent blocks are taken for such copies. Two models offer some thousand pairs of blocks.
ALIKE_BY_CHANCE = 1e-9
# Fewer values than this lie in a larger tensor, on a grid or along a line by chance.
FEWEST_TELLING_VALUES = 8
# A tensor outside any layer that has no more distinct values than this is a mask or a setting, and was not learnt.
MOST_VALUES_OF_A_CONSTANT = 2
# B is lent A's values for a tensor that differs. If the gap between the outputs then grows by more than this factor
# and this share of the outputs, B makes up for the difference elsewhere. The factor leaves room for the noise of a
# narrow type, and the share for float32's.
LENDING_WIDENS_BY = 1.25
LENDING_ROUNDS_BY = 1e-6
# So many inputs are tried with the lent values. Whole-number outputs show a small change on only some of them.
LENDING_CASES = 8
# So many tensors are lent, one at a time and the likeliest fault first. Each may cost a new copy of the model.
MOST_LENT_TENSORS = 8
# A fold is computed in several float32 operations. Its result is recognised within so many times their rounding.
FOLDING_ROUNDINGS = 8
# The least and the largest epsilon that a folded norm may have had. The frameworks' defaults lie from 1e-6 to 1e-3.
NORM_EPSILONS = (1e-12, 1e-2)
# Two recurrent arrays are near within this share of their size, as after further training or quantisation.
NEAR_WEIGHTS = 0.25
# Beyond this distance, layers are paired by their order and not by their weights. Independent weights are 0.7 apart.
UNRELATED_LAYERS = 0.4
# Printing or quantising leaves a layer's weights off by less than this share of the largest. int8 leaves 0.004.
COARSEST_STORAGE = 0.02
# Four bits give seven levels above zero. A tensor that shares its grid with a larger one may reach only so many.
FEWEST_LEVELS = 3
# The gradients of so many values of one weight are compared. They are spread evenly over it.
MOST_PICKED_VALUES = 2**16
# Rearranged weights are paired value by value only up to so many values, since that sorts them all.
MOST_POOLED_VALUES = 4_000_000

# Training

# The envelope of a gradient, as a share of its size. In float32 it is what a sum of `LONGEST_SUM` terms loses.
GRADIENT_ENVELOPES = {"float32": 2.0**-19, "float16": 2.0**-9, "bfloat16": 2.0**-7}
# The same for a change of the weights. Keras computes Adam's corrections in float32, which alone costs 2**-17.
UPDATE_ENVELOPE = 2.0**-16
# A gradient that should be zero, as that of a bias before a norm, is all rounding. So no gradient counts as smaller
# than this share of the largest.
SMALLEST_GRADIENT = 0.05
# A model that amplifies its rounding widens those envelopes, as A's twin shows, but at most to this share.
WIDEST_TRAINING_ENVELOPE = 2.0**-12
# The changes that are planted in a recurrent gradient. The last is for half types.
PLANTED_IN_GRADIENTS = (0.001, 0.05, 0.25)
# B is not blamed for a gap that is within this many times what A's shaken twin shows, as at a kink or in chaos.
TWIN_MARGIN = 4
# A pass allows this share of the updates to be set aside for that reason.
MOST_NOISY_UPDATES = 0.1
# A gap that a cause explains needs no twin if it is larger than this share.
PLAIN_GAP = 0.01
# Keras 3 on TensorFlow squares each occurrence of an id. That is a cause if it changes an embedding's steps by
# this factor. Gradients that are mere noise give a factor of 1.
MATERIAL_GAIN_OF_REPEATS = 1.5
# Two sets of kept weights are the same if their distances from the latest weights agree within this share.
SAME_DISTANCE = 0.01
# Without --steps, so many updates are compared: the most for a small model, and at least the fewest for a large one.
FEWEST_UPDATES, MOST_UPDATES = 12, 300
# Between the two, the number of weights times the examples and steps that they meet stays below this.
MOST_TRAINING_WORK = 1e11
# Each update also moves all weights several times, which costs as much as this many steps of one example.
WORK_OF_AN_UPDATE = 1000
# A small model may still be slow to validate, so the run also ends after so many calls that no gradient follows.
MOST_EVALUATIONS = 1500
# An epoch of at most this many updates runs whole, while a third of the updates has not been spent.
SHORT_EPOCH = 16
# Otherwise the first epoch gets at most so many updates, and each later one so many.
FIRST_EPOCH, LATER_EPOCHS = 32, 2
