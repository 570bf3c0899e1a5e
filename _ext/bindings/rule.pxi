# The rule for a model of one sample that Python fits. `_kernels/density.pyi` describes the call.

cimport cython
cimport rule.accounts as accounts

from design.dataset cimport Array, read_group
from rule.settings cimport Settings
from rule.subject cimport Description, Refit, Subject
from rule.ties cimport withdraw_tied_votes
from runtime.context cimport new_vectors
from simd.lanes cimport groups_of, index, splat, total, vec
from sums.rows cimport store_group


@cython.final
cdef class SampleSubject:
    cdef Host host
    cdef Subject subject
    cdef object refit
    cdef index n

    cdef vec* read(self, const double[:] values, vec* out) except NULL:
        cdef Array array = vector_of(values)
        cdef index g
        if values.shape[0] != self.n:
            raise ValueError("the rule needs one value for each row")
        for g in range(self.subject.groups):
            out[g] = read_group(&array, g, 0, self.n)
        return out

    cdef bint describe(self, const Refit* wanted, Description* out) except -1:
        cdef double[::1] weight = empty(self.n)
        cdef vec count = splat(0)
        cdef index g
        for g in range(self.subject.groups):
            store_group(&weight[0], g, self.n, wanted.weight[g])
            count += wanted.weight[g]
        if (found := self.refit(weight.base, wanted.is_first)) is None:
            return False
        self.read(found[0], out.residual)
        self.read(found[1], out.saturated)
        for g in range(self.subject.groups):
            out.leverage[g], out.distance[g] = splat(1 / total(count)), splat(0)
        out.dispersion_score = 0
        return True


cdef bint refit_sample(void* model, const Refit* wanted, Description* out) noexcept with gil:
    try:
        return (<SampleSubject>model).describe(wanted, out)
    except BaseException as error:
        (<SampleSubject>model).host.stop(error)
        return False


def judge_sample(settings, refit, y, weights, start, index parameters, bint is_discrete):
    cdef SampleSubject own = SampleSubject.__new__(SampleSubject)
    cdef Subject* subject = &own.subject
    cdef Settings values = settings._asdict()
    cdef accounts.Contest contest
    own.host, own.refit, own.n = Host(None, None), refit, len(y)
    subject.model, subject.refit, subject.context = <void*>own, refit_sample, &own.host.context
    subject.groups, subject.total_weight = groups_of(own.n), weights.sum()
    subject.parameters, subject.is_discrete, subject.is_signed = parameters, is_discrete, True
    accounts.open_contest(&contest, &values, subject)
    cdef vec* room = new_vectors(subject.context, 3 * subject.groups)
    own.host.finish()
    subject.response = own.read(y, room)
    subject.frequency = subject.vote = own.read(weights, room + subject.groups)
    if not is_discrete and withdraw_tied_votes(
        subject.response, subject.frequency, subject.groups,
        values.tied_share * subject.total_weight, room + 2 * subject.groups,
    ):
        subject.vote = room + 2 * subject.groups
    own.read(start, accounts.next_start(&contest))
    accounts.add_start(&contest)
    accounts.start_from_all_rows(&contest)
    accounts.find_best_account(&contest)
    own.host.finish()
    probability = empty(own.n)
    accounts.store_probabilities(&contest, own.n, <double*>address_of(probability))
    return probability, contest.best.score
