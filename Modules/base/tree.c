#include "base/tree.h"

void
tree_init(Tree *tree, NodeBudget *budget, Heap heap)
{
    *tree = (Tree){.budget = budget};
    table_init(&tree->nodes, sizeof(Node), heap);
}

Tree *
tree_new(NodeBudget *budget)
{
    Tree *tree = PyMem_Calloc(1, sizeof(Tree));
    if (tree != NULL) {
        tree_init(tree, budget, HEAP_PYTHON);
    }
    return tree;
}

void
tree_free(Tree *tree)
{
    if (tree != NULL) {
        table_free(&tree->nodes);
        PyMem_Free(tree);
    }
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
tree_absorb(Tree *target, const Tree *source, Node **counterparts,
            const void *(*translate)(const void *function, const void *context),
            const void *context)
{
    target->budget->used -= source->nodes.count;
    Cursor cursor = table_cursor(&source->nodes);
    for (const Node *node = &source->root; node != NULL; node = cursor_next(&cursor)) {
        const Node *above = node->record.parent;
        Node *parent = above ? counterparts[above->index] : NULL;
        Node *sum = above ? tree_enter(target, parent, translate(node->record.key, context))
                          : &target->root;
        counterparts[node->index] = sum;
        if (sum != NULL) {
            sum->calls += node->calls;
            sum->total_time += node->total_time;
            sum->truncated_calls += node->truncated_calls;
            sum->truncated_time += node->truncated_time;
        }
        else if (parent != NULL) {
            parent->truncated_calls += node->calls;
            parent->truncated_time += node->total_time;
        }
    }
}
