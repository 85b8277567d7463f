"""Why a cell departs: switches of the reference are fitted to it."""
