/* Each expression is written in the outermost block that binds its axes. */

#include <stdlib.h>

#include "kernels/loop/writer.h"

Scope copy_scope(const Scope *scope) {
    Scope inner = *scope;
    inner.known = arena_copy(&scope->nest->arena, scope->known, term_count(scope) * sizeof(Known));
    return inner;
}

Scope bind_axis(const Scope *scope, int axis) {
    Scope inner = copy_scope(scope);
    inner.bound |= axis_bit(axis);
    for (int i = 0; i < term_count(scope); i++) {
        if (!(scope->nest->terms[i].varies & axis_bit(axis)))
            continue;
        inner.known[i].variable = 0;
        if (inner.known[i].row_axis != axis)
            inner.known[i].row = 0;
    }
    return inner;
}

const char *spell_row(const Scope *scope, long row, int axis) {
    int step = axis == scope->nest->vector_axis ? 4 : 4 * scope->nest->lanes;
    return FORMAT(scope, "*(vf *)(frame->scratch + %ld + i%d * %d)", row - 1, axis, step);
}

static void write_term(Scope *scope, int index) {
    Known *known = &scope->known[index];
    ExpressionKind kind = scope->nest->region->expressions[index].kind;
    int variable = ++*scope->variables;
    const char *name = FORMAT(scope, "v%d", variable);
    if (known->row)
        text_line(scope->text, "vf %s = %s;", name, spell_row(scope, known->row, known->row_axis));
    else if (kind == EXPRESSION_LOAD)
        write_load(scope, index, name);
    else if (is_reduction(kind))
        write_reduction(scope, index, name);
    else
        write_operation(scope, index, name);
    known->variable = variable;
}

static void want_indices(const Address *address, bool *wanted) {
    for (int i = 0; i < address->irregular_count; i++)
        if (address->irregular[i].index != NO_EXPRESSION)
            wanted[address->irregular[i].index] = true;
}

void provide_term(Scope *scope, int value, const Address *address) {
    const Nest *nest = scope->nest;
    bool *wanted = xcalloc((size_t)term_count(scope), sizeof *wanted);
    wanted[value] = true;
    if (address)
        want_indices(address, wanted);
    for (int i = term_count(scope) - 1; i >= 0; i--) {
        const Expression *expression = &nest->region->expressions[i];
        if (!wanted[i] || scope->known[i].variable || scope->known[i].row)
            continue;
        for (int k = 0; k < expression_operand_count(expression->kind); k++)
            wanted[expression->operands[k]] = true;
        want_indices(&nest->terms[i].address, wanted);
    }
    for (int i = 0; i < term_count(scope); i++)
        if (wanted[i] && !scope->known[i].variable && !(nest->terms[i].varies & ~scope->bound))
            write_term(scope, i);
    free(wanted);
}

bool has_partial_vectors(const Nest *nest) {
    return nest->any_size && nest->vector_axis != NO_AXIS &&
           nest->extents[nest->vector_axis].variable;
}

Scope open_partial_loop(const Scope *scope, const char *low, const char *high) {
    int axis = scope->nest->vector_axis;
    Scope inner = bind_axis(scope, axis);
    inner.lanes = nest_step(scope->nest, axis);
    inner.partial = true;
    text_line(scope->text, "for (long i%d = %s; i%d < %s; i%d += %d) {", axis, low, axis, high,
              axis, inner.lanes);
    text_line(scope->text, "int live = min(%s - i%d, %d);",
              spell_size(scope, scope->nest->extents[axis]), axis, inner.lanes);
    return inner;
}

int first_axis(const Nest *nest, AxisSet axes) {
    for (int i = 0; i < REGION_MAX_AXES; i++)
        if (axes & axis_bit(nest->order[i]))
            return nest->order[i];
    return NO_AXIS;
}
