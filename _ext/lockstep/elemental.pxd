# The elemental fits of starts/elemental.pxd for a team. Every replicate draws the same rows.
#
# A subset can be nearly singular, so it is solved in double precision, and only scored in single.

from libc.float cimport FLT_MAX

from lockstep.limits cimport MOST_COLUMNS
from lockstep.single_sums cimport Table
from lockstep.team cimport Team, Theta, take_where
from simd.lanes cimport (
    LANES, by_size, clamp, index, inlined, narrow, splat as double_splat, vec as doubles, widened
)
from simd.singles cimport LARGEST_SINGLE, is_any, is_less, lanes_of, splat, vec, vmax, vmin, where
from starts.elemental cimport Subsets, make_draws, meet_row, subset_count
from starts.s_estimate cimport MOST_BEST_SUBSETS

cdef enum:
    TOGETHER = 4  # subsets that share each load of a row. It divides every `subset_count`.


cdef inline inlined solve_subset(
    index p, const Team* team, const index* draws, const Theta* pilot, Theta* out
) noexcept nogil:
    cdef doubles directions[2][MOST_COLUMNS * (MOST_COLUMNS + 1)]
    cdef doubles solution[2][MOST_COLUMNS]
    cdef doubles row[MOST_COLUMNS]
    cdef const doubles* entries
    cdef index half, i, j
    for half in range(2):
        for j in range(p):
            solution[half][j] = widened(lanes_of(pilot.at + j) + half * LANES)
    for i in range(p):
        for half in range(2):
            entries = team.halves[half].entries + draws[i] * team.halves[half].stride
            for j in range(p):
                row[j] = entries[j] if j else double_splat(1)
            meet_row(p, i, row, entries[0], directions[half], solution[half])
    for half in range(2):
        for j in range(p):
            narrow(lanes_of(out.at + j) + half * LANES, clamp(solution[half][j], LARGEST_SINGLE))
    out.at[p] = pilot.at[p]


cdef inline inlined try_subsets(
    index p, const Team* team, const Subsets* subsets, index first, const Theta* pilot,
    Theta* fits, vec* scores,
) noexcept nogil:
    """The scores are sums of squares, truncated at the pilot's scale."""
    cdef const Table* table = &team.table
    cdef const vec* z = table.entries
    cdef vec running[TOGETHER]
    cdef vec residual, most = pilot.at[p] * pilot.at[p]
    cdef index k, j
    for k in range(TOGETHER):
        solve_subset(p, team, subsets.draws + (first + k) * subsets.width, pilot, fits + k)
        running[k] = splat(0)
    for _ in range(table.rows):
        for k in range(TOGETHER):
            residual = z[0] - fits[k].at[0]
            for j in range(1, p):
                residual -= fits[k].at[j] * z[j]
            running[k] += vmin(residual * residual, most)
        z += table.stride
    for k in range(TOGETHER):
        scores[k] = running[k]


cdef inline void choose_subsets(
    Team* team, const Theta* pilot, index count, Theta* kept
) noexcept nogil:
    cdef Subsets* subsets = &team.path.starts.s_search.subsets
    cdef Theta fits[TOGETHER]
    cdef vec scores[TOGETHER]
    cdef vec kept_scores[MOST_BEST_SUBSETS]
    cdef vec better, replaced, worst = splat(FLT_MAX)
    cdef index batch, k, i, p = team.width
    if subsets.slots != team.table.rows:
        make_draws(subsets, team.table.rows)
    for i in range(count):
        kept[i], kept_scores[i] = pilot[0], worst
    for batch in range(subset_count(p) // TOGETHER):
        by_size(try_subsets, p, team, subsets, batch * TOGETHER, pilot, &fits[0], &scores[0])
        for k in range(TOGETHER):
            better = is_less(scores[k], worst)
            if not is_any(better):
                continue
            for i in range(count):
                replaced = better * (1 - is_less(kept_scores[i], worst))
                take_where(replaced, p, fits + k, kept + i)
                kept_scores[i] = where(replaced, scores[k], kept_scores[i])
                better -= replaced
            worst = kept_scores[0]
            for i in range(1, count):
                worst = vmax(worst, kept_scores[i])
