/* The exact call tree of one thread: a node for each path of calls. */
#pragma once

#include "base/columns.h"
#include "base/table.h"

#include <stdatomic.h>

/* The key says which function or scope. Self time is the total less the children's totals. */
typedef struct {
    Record record;
    int64_t calls;
    Ticks total_time;
    int64_t truncated_calls; /* calls made from here that got no node */
    Ticks truncated_time;
    size_t index; /* the root has 0 */
} Node;

/* The nodes that a profiler's threads have made between them, and how many they may. */
typedef struct {
    atomic_size_t used;
    size_t limit;
    atomic_bool starved; /* a node was refused for lack of memory, and that is not reported yet */
} NodeBudget;

typedef struct {
    Table nodes;
    Node root;
    NodeBudget *budget;
} Tree;

void tree_init(Tree *tree, NodeBudget *budget, Heap heap);

/* NULL if the budget, or memory, has run out. */
Node *tree_add(Tree *tree, Node *parent, const void *function);

/* The node for a call from `parent`, or NULL. A call without a node has no nodes below it. */
static inline Node *
tree_enter(Tree *tree, Node *parent, const void *function)
{
    if (unlikely(parent == NULL)) {
        return NULL;
    }
    Node *node = table_find(&tree->nodes, parent, function);
    return likely(node) ? node : tree_add(tree, parent, function);
}

/* Adds finished calls to their node, or if they have none, to their parent's truncated calls. */
static inline void
tree_credit(Node *node, Node *parent, int64_t calls, Ticks elapsed)
{
    if (likely(node)) {
        node->calls += calls;
        node->total_time += elapsed;
    }
    else if (parent != NULL) {
        parent->truncated_calls += calls;
        parent->truncated_time += elapsed;
    }
}

/* Fills in a TreeTable. `row_of` gives the row of a node's function. */
bool tree_read(const Tree *tree, Columns *table, int64_t (*row_of)(const void *function));

/* Adds the finished calls of `other`, which is about to be freed and hands over its share of the
 * budget. `counterparts` has room for its nodes, and `translate` maps its functions to the
 * target's. */
void tree_absorb(Tree *target, const Tree *other, Node **counterparts,
                 const void *(*translate)(const void *function, const void *context),
                 const void *context);
