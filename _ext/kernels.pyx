"""Entry points of the kernels. Each is described in the stub, `_kernels.pyi`."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

import numpy as np

from accumulate cimport (
    TILE_COLUMNS, Block, Rows, Sweeper, new_column, new_sums, open_sweeper, sweep
)
from basis cimport Basis, open_basis
from coordinates cimport Coordinates, design_column, predictor_of, to_user
from count_mass cimport MassTable, free_table
from crew cimport POLL_INTERVAL, Crew, SlabWork, charge, take
from dataset cimport Array, Dataset, load_response, locate_predictors, open_dataset, read_group
from divergences cimport Loss, Terms, add_gaussian_mass, gaussian_terms, gaussian_weight, make_loss
from families cimport GAUSSIAN, Density, Family, Observed, density, peak, standard_residual
from judge cimport EXPECTED_TRACE, MARKS, TOTAL_VARIANCE, Judgement, Measure, gaussian_trace
from lanes cimport (
    LANES, SEQUENTIAL, atomic_add, atomic_load, groups_of, index, splat, vec, vmax
)
from linalg cimport factor, packed, trace
from passes cimport Point, expected_pulls, terms_of
from path cimport Itinerary, Path, Report, Start, Stop, enter_chain, fit_model, open_path
from vecmath cimport Exponential

include "host.pxi"
include "fitting.pxi"
include "inspection.pxi"
