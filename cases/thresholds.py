"""Every number that can change a verdict, each with its reason.

They stand in the lowest folder because the reference, the workers, the judge and the reports all read them.
"""

# A gap of more envelopes than this is a difference. Right implementations have stayed below half of it.
THRESHOLD = 8.0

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
# The gradients of so many values of one weight are compared. They are spread evenly over it.
MOST_PICKED_VALUES = 2**16
# Rearranged weights are paired value by value only up to so many values, since that sorts them all.
MOST_POOLED_VALUES = 4_000_000
