"""The sizes from which each kernel or solver is used, and the cost models behind them.

They were tuned by timing on one machine. They choose between methods that solve the same problem,
so they bear on time and memory, and on results only within rounding and the solver's tolerance.
"""

# NumPy or numba.
COMPILED_VALUES = 400_000  # below this NumPy is done before the compiled loops have been loaded
COMPILED_SUMS = 200_000  # the same, in terms of the sums by code in one X'WX
COMPILED_GATHER_ROWS = 2**13  # below this a prediction does not repay loading numba
COMPILED_SPLINE_ROWS = 50_000  # below this the set-up of a smooth does not repay loading numba
COMPILED_GRAM_COLUMNS = 100  # past this BLAS's repacking is cheap beside the products of X'WX
DOT_GRAM_COLUMNS = 6  # up to this a dot product for each entry beats BLAS's repacking (1.9x)
SYMMETRIC_GRAM_COLUMNS = 32  # past this BLAS's symmetric product repays scaling by sqrt(w)
LOCAL_SPLINE_VALUES = 512  # values and slopes at all the knots, up to which their table is cached
LOCAL_SPLINE_CELLS = 400  # factor cells, up to which their table with those is cached too

# Storage.
DENSE_CODING_ENTRIES = 120_000  # up to this dense products cost less than importing SciPy's
DUMMY_VALUES = 100_000  # up to this dense dummies are done before numba has been imported
RESIDENT_VALUES = 2**24  # up to this the outer loop keeps the dense columns loaded
ALIGNED_ROWS = 2000  # past this, vector loads repay aligning a block to a cache line

# Cache sizes.
BLOCK_VALUES = 900_000  # a block fits the last cache; on smaller ones threads wait for the GIL
BLOCK_ROWS = (40_000, 100_000)  # the fewer where scratch space would be large beside the data
PANEL_VALUES = 2**17  # a panel of an absorbed factor's rows stays in the cache
TILE = 128  # rows and columns, in a threaded Cholesky factorisation
VECTORS_AT_ONCE = 32  # coefficient vectors in one product, which bounds its scratch space
LAMBDAS_AT_ONCE = 16  # the same along a path, where the product is read twice
FAMILY_VALUES = 12_000  # linear predictors in one call of a family, whose temporaries stay cached

# Solvers.
UNCOMPILED_ACTIVE_SET = 32  # columns, up to which one fit takes less time than importing numba
COMPILED_ACTIVE_SET = 2500  # columns, past which LAPACK refactors faster than the kernels update
SMALL_MATRIX = 32  # columns, below which a factorisation costs little more than its call
LAPACK_COLUMNS = 400  # below this SciPy's triangular inverse saves under 1 ms, and loads in 170
PILOT_ROWS = 60_000  # from this a fit to a sample gives the start
PILOT_SHARE = 16  # that sample has one row in so many
VECTOR_PILOT_ROWS = 40_000  # the same for several linear predictors
VECTOR_PILOT_SHARE = 12  # likewise
ROUGH_INVERSE = 300  # crossed effects, past which starting values do without their inverse (1.3x)
HESSIAN_COEFFICIENTS = 1_200  # past this several predictors are fitted without a Hessian

# Several absorbed factors.
THREAD_ROWS = 100_000  # the fewest that repay a thread of their own in a product
FACTORING = 0.2  # a multiplication in a sparse factorisation, in entries of a product

# Penalised fits.
COLUMN_SOLVER_COLUMNS = 400  # below this X'WX is cheap; below half of it, if rows are fewer still
MATERIALISED_VALUES = 2**28  # 2 GiB: the largest copy of the columns made for speed alone
NODE_VALUES = 2**27  # 1 GiB: the most that a path spends on X'WX at its interpolation nodes
LAMBDAS_PER_WORKING_SET = 12  # enough to repay its X'WX, too few to outgrow the set
WORKING_SET_GROWTH = 100  # columns that may join at once, besides half the set: each costs a read
SLICE_ROWS = (500, 12_000)  # the fewest that repay a thread, and the most that stay in the cache
THREAD_PRODUCTS = 2_000_000  # multiplications in a slice, from which threads repay their start
MULTINOMIAL_GROWTH = 200  # the same in coefficients; more, as each change forms a new Hessian
FULL_HESSIAN_COEFFICIENTS = 600  # past this a multinomial lasso is quicker on a working set


def few_enough_for_dummies(n: int, columns: int) -> bool:
    """Whether dense products would be done before the compiled loops had been loaded."""
    return n * columns <= DUMMY_VALUES and n * columns**2 <= 10**7 and columns <= 200


def codes_repay_compiling(n: int, groups: int, dense: int) -> bool:
    """Whether NumPy's sums by code would cost a few fits more than loading the compiled loops."""
    return n * groups * (groups + dense + 2) >= COMPILED_SUMS


def dummies_are_quicker(n: int, cells: int, largest: int, in_memory: bool) -> bool:
    """Whether a dense table of absorbed factors' cells, by all but the largest's, beats iteration.

    For rows beyond memory it need only be smaller than their codes, which iteration holds.
    """
    others = cells - largest
    if in_memory:
        return others <= 400 and cells * others <= max(n // 4, 200_000)
    return others <= 2000 and cells * others <= max(n, 200_000)


def forming(products: float, work: int) -> float:
    """The cost of a Schur complement, in entries of a product with rows that have `work` in all."""
    return 2 * products + 8 * work


def narrowing_is_quicker(columns: int, raw_columns: int) -> bool:
    """Whether computing a few columns row by row beats summing over all the raw ones."""
    return columns <= 32 or raw_columns >= 4 * columns


def lookup_is_quicker(n: int, root_entries: int) -> bool:
    """Whether the rows repay tabulating a covariance matrix by pairs of factor levels."""
    return n > 2000 + root_entries // 8


def passes_dominate(n: int, work: int) -> bool:
    """Whether passes over the rows so outweigh one fit's solves that these need no compiling."""
    return n >= 500 and n * work >= COMPILED_VALUES


def gram_working_set(n: int) -> float:
    """The most columns for which a working set's X'WX, at n p^2, beats conjugate gradients."""
    return float(min(max((8e7 / n) ** 0.5, 128), 400))


def products_before_gram(size: int, values: float, linear: bool) -> int:
    """The products in one step of a batch of lambdas, past which forming X'WX is quicker.

    That is for `size` coefficients, whose columns hold so many `values` each.
    """
    return int(min(12 + 0.06 * size if linear else 40 + size * (0.1 + 40 / (values + 30)), 400))


def gram_is_cheap(n: int, dense: int) -> bool:
    """Whether there are too few `dense` columns for anything but X'WX to be considered."""
    return dense < (COLUMN_SOLVER_COLUMNS // 2 if n < dense else COLUMN_SOLVER_COLUMNS)


def columns_are_quicker(n: int, work: int, size: int, dense: int, one_gram: bool) -> bool:
    """Whether a path is quicker on a copy of the columns than on X'WX.

    Conjugate gradients read the columns some thousands of times along a path. The other way solves
    with X'WX some hundreds of times, and forms it dozens of times, or once if `one_gram`.
    """
    values, solve = n * work, size * dense * (dense + 500)
    rows_per_column = 1 if one_gram else max(2, dense / 150)
    return values <= MATERIALISED_VALUES and (n < rows_per_column * dense or 3000 * values < solve)


def dense_complement_is_quicker(eliminated: int, rest: int, products: int) -> bool:
    """Whether BLAS on a dense cross block beats so many `products` of its entries, and numba."""
    return eliminated * rest**2 <= max(10 * products, 10**7) and eliminated * rest <= 2**24
