"""Entry points of the kernels. Each is described in the stub, `_kernels.pyi`."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

import numpy as np

from sums.sweep cimport (
    TILE_COLUMNS, Block, Rows, Sweeper, new_column, new_sums, open_sweeper, sweep
)
from design.basis cimport Basis, open_basis
from design.scaling cimport Scaling, design_column, predictor_of, to_user
from families.count_integral cimport IntegralTable, free_table
from runtime.context cimport POLL_INTERVAL, Context, SlabWork, poll, allocate
from design.dataset cimport Array, Dataset, load_response, locate_predictors, open_dataset, read_group
from objective.divergences cimport Loss, Terms, add_gaussian_mass, gaussian_terms, gaussian_weight, make_loss
from families.family cimport GAUSSIAN, Density, Family, Observed, density, saturated, standard_residual
from objective.statistics cimport EXPECTED_TRACE, MARKS, TOTAL_VARIANCE, Judgement, Measure, gaussian_trace
from simd.lanes cimport (
    LANES, SEQUENTIAL, atomic_add, atomic_load, groups_of, index, splat, vec, vmax
)
from runtime.linalg cimport factor, packed, trace
from objective.passes cimport Point, expected_pulls, terms_of
from fitting.beta_path cimport PathPlan, Path, Report, Start, PathPoint, enter_nested_models, fit_model, open_path
from simd.vecmath cimport Exponential

include "bindings/host.pxi"
include "bindings/fit.pxi"
include "bindings/estimate.pxi"
