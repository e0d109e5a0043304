#include "scopes/log.h"

/* MAX_DEPTH is far beyond any real nesting. It bounds the memory of scopes that never close. */
enum {
    MAX_DEPTH = 1 << 20
};

static const void *
task_key(Task task)
{
    return (const void *)(task + 1); /* NOLINT(performance-no-int-to-ptr): only ever compared */
}

static inline Node *
node_below(Log *log, const ScopeStack *stack, size_t index)
{
    return index == 0 ? &log->tree.root : stack->scopes[index - 1].node;
}

void
log_init(Log *log, NodeBudget *budget)
{
    *log = (Log){.other_stacks.heap = HEAP_SYSTEM};
    tree_init(&log->tree, budget, HEAP_SYSTEM);
}

static void
free_stacks(Log *log)
{
    for (const Paused *waiting = NULL; (waiting = paused_next(&log->other_stacks, waiting));) {
        free(((ScopeStack *)waiting->what)->scopes);
        free(waiting->what);
    }
    paused_clear(&log->other_stacks);
    free(log->stack.scopes);
    log->stack = (ScopeStack){0};
}

static void
empty_tree(Log *log)
{
    table_free(&log->tree.nodes);
    log->tree.root = (Node){0};
}

void
log_reset(Log *log)
{
    free_stacks(log);
    empty_tree(log);
}

/* Without the memory to keep them, the task's open scopes are forgotten. */
static void
set_stack_aside(Log *log)
{
    ScopeStack *waiting = malloc(sizeof *waiting);
    if (waiting &&
        paused_add(&log->other_stacks, (Paused){.key = task_key(log->task), .what = waiting})) {
        *waiting = log->stack;
        log->stack = (ScopeStack){0};
        return;
    }
    free(waiting);
    log->stack.depth = 0;
    log->tree.budget->starved = true;
}

void
log_set_task(Log *log, Task task)
{
    if (task == log->task) {
        return;
    }
    if (log->stack.depth > 0) {
        set_stack_aside(log);
    }
    ScopeStack *waiting = paused_take(&log->other_stacks, task_key(task)).what;
    if (waiting != NULL) {
        free(log->stack.scopes);
        log->stack = *waiting;
        free(waiting);
    }
    log->task = task;
}

static bool
grow(ScopeStack *stack)
{
    size_t room = stack->room ? 2 * stack->room : 4;
    OpenScope *larger = room <= MAX_DEPTH ? realloc(stack->scopes, room * sizeof(OpenScope)) : NULL;
    if (larger != NULL) {
        stack->scopes = larger;
        stack->room = room;
    }
    return larger != NULL;
}

static bool
budget_is_spent(const Tree *tree)
{
    return tree->budget->used >= tree->budget->limit;
}

static Node *
add_node(Tree *tree, Node *parent, const ScopeInfo *info)
{
    if (budget_is_spent(tree)) {
        return NULL; /* before the scope is registered, so that endless names are bounded too */
    }
    if (info->name == NULL) {
        return registry_contains(info->key) ? tree_add(tree, parent, info->key) : NULL;
    }
    if (!registry_add(info)) {
        tree->budget->starved = true;
        return NULL;
    }
    return tree_add(tree, parent, info->key);
}

void
log_enter(Log *log, ScopeKey owner, const ScopeInfo *info, Ticks now)
{
    ScopeStack *stack = &log->stack;
    bool resumed = info->name == NULL;
    if (unlikely(stack->depth == stack->room) && !grow(stack)) {
        log->tree.budget->starved = true;
        log_close_all(log, now);
        return;
    }
    Node *parent = node_below(log, stack, stack->depth);
    Node *node = parent ? table_find(&log->tree.nodes, parent, info->key) : NULL;
    if (unlikely(node == NULL) && parent != NULL) {
        node = add_node(&log->tree, parent, info);
        if (node == NULL && resumed && !budget_is_spent(&log->tree)) {
            return;
        }
    }
    stack->scopes[stack->depth++] = (OpenScope){{owner, info->key}, node, now, resumed};
}

size_t
log_height_of(const Log *log, ScopeKey owner)
{
    const ScopeStack *stack = &log->stack;
    for (size_t height = 1; height <= stack->depth; height++) {
        if (stack->scopes[stack->depth - height].keys.owner == owner) {
            return height;
        }
    }
    return 0;
}

static const OpenScope *
pop(Log *log, ScopeStack *stack, Ticks now)
{
    const OpenScope *scope = &stack->scopes[--stack->depth];
    Node *parent = node_below(log, stack, stack->depth);
    tree_credit(scope->node, parent, !scope->resumed, now - scope->start);
    return scope;
}

bool
log_leave(Log *log, ScopeKey owner, Ticks now)
{
    size_t height = log_height_of(log, owner);
    for (size_t above = 1; unlikely(above < height); above++) {
        registry_count_fault(pop(log, &log->stack, now)->keys.current, FAULT_OUT_OF_ORDER);
    }
    if (likely(height > 0)) {
        pop(log, &log->stack, now);
    }
    return height > 0;
}

ScopeKeys
log_pause_top(Log *log, Ticks now)
{
    return pop(log, &log->stack, now)->keys;
}

static void
close_stack(Log *log, ScopeStack *stack, Ticks now)
{
    while (stack->depth > 0) {
        registry_count_fault(pop(log, stack, now)->keys.current, FAULT_LEFT_OPEN);
    }
}

void
log_close_all(Log *log, Ticks now)
{
    close_stack(log, &log->stack, now);
    for (const Paused *waiting = NULL; (waiting = paused_next(&log->other_stacks, waiting));) {
        close_stack(log, waiting->what, now);
    }
    free_stacks(log);
}

static void
visit_stack(Log *log, ScopeStack *stack, OpenScopeVisitor *visit, Ticks now)
{
    for (size_t i = 0; i < stack->depth; i++) {
        visit(log, &stack->scopes[i], node_below(log, stack, i), now);
    }
}

void
log_visit_open_scopes(Log *log, OpenScopeVisitor *visit, Ticks now)
{
    visit_stack(log, &log->stack, visit, now);
    for (const Paused *waiting = NULL; (waiting = paused_next(&log->other_stacks, waiting));) {
        visit_stack(log, waiting->what, visit, now);
    }
}

static void
reopen(Log *log, OpenScope *scope, Node *parent, Ticks now)
{
    ScopeKey key = scope->keys.current;
    scope->node = registry_contains(key) ? tree_enter(&log->tree, parent, key) : NULL;
    scope->start = now;
}

void
log_start_over(Log *log, Ticks now)
{
    empty_tree(log);
    log_visit_open_scopes(log, reopen, now);
}
