#include "base/tree.h"

void
tree_init(Tree *tree, NodeBudget *budget, Heap heap)
{
    *tree = (Tree){.budget = budget};
    table_init(&tree->nodes, sizeof(Node), heap);
}

Node *
tree_add(Tree *tree, Node *parent, const void *function)
{
    NodeBudget *budget = tree->budget;
    size_t used = atomic_load_explicit(&budget->used, memory_order_relaxed);
    do {
        if (used >= budget->limit) {
            return NULL;
        }
    } while (!atomic_compare_exchange_weak(&budget->used, &used, used + 1));
    Node *node = table_add(&tree->nodes, parent, function);
    if (node == NULL) {
        budget->used--;
        budget->starved = true;
        return NULL;
    }
    node->index = tree->nodes.count;
    return node;
}

void
tree_absorb(Tree *target, const Tree *other, Node **counterparts,
            const void *(*translate)(const void *function, const void *context),
            const void *context)
{
    target->budget->used -= other->nodes.count;
    Cursor cursor = table_cursor(&other->nodes);
    for (const Node *node = &other->root; node != NULL; node = cursor_next(&cursor)) {
        const Node *above = node->record.parent;
        Node *parent = above ? counterparts[above->index] : NULL;
        Node *sum = above ? tree_enter(target, parent, translate(node->record.key, context))
                          : &target->root;
        counterparts[node->index] = sum;
        tree_credit(sum, parent, node->calls, node->total_time);
        tree_credit(NULL, sum, node->truncated_calls, node->truncated_time);
    }
}

bool
tree_read(const Tree *tree, Columns *table, int64_t (*row_of)(const void *function))
{
    enum {
        PARENT,
        FUNCTION,
        CALLS,
        SELF_TIME,
        TOTAL_TIME
    };
    enum {
        ROOT = -1,
        TRUNCATED = -2
    };
    size_t nodes = tree->nodes.count + 1;
    /* Each node may need a second row, for <truncated>. Room that stays unused is never touched. */
    if (!columns_init(table, "parent:q function:q calls:q self_time:d total_time:d", 2 * nodes)) {
        return false;
    }
    columns_append(table, (int64_t[]){-1, ROOT, 0, 0, 0});
    Cursor cursor = table_cursor(&tree->nodes);
    for (const Node *node; (node = cursor_next(&cursor));) {
        int64_t parent = (int64_t)((Node *)node->record.parent)->index;
        int64_t time = (int64_t)node->total_time;
        columns_append(table,
                       (int64_t[]){parent, row_of(node->record.key), node->calls, time, time});
    }
    cursor = table_cursor(&tree->nodes);
    for (const Node *node = &tree->root; node != NULL; node = cursor_next(&cursor)) {
        int64_t time = (int64_t)node->truncated_time;
        if (node->truncated_calls != 0 || time != 0) {
            columns_append(table, (int64_t[]){(int64_t)node->index, TRUNCATED,
                                              node->truncated_calls, time, time});
        }
    }
    Ticks *self_time = (Ticks *)table->cells[SELF_TIME], *total = (Ticks *)table->cells[TOTAL_TIME];
    for (size_t row = 1; row < table->rows; row++) {
        self_time[table->cells[PARENT][row]] -= total[row];
    }
    total[0] = 0 - self_time[0];
    self_time[0] = 0;
    return true;
}
