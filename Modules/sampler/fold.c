#include "sampler/fold.h"

/* Adds the outermost of the C frames, as far as they lie above an address on the stack. */
static Index
fold_c_frames(Store *store, Index node, CFrames *c, Address above)
{
    for (; c->depth > 0 && c->frames[c->depth - 1].top > above; c->depth--) {
        const CFrame *frame = &c->frames[c->depth - 1];
        if (!frame->hidden) {
            Index library = store_blob(store, frame->library);
            node = store_node(store, (Step){node, library, frame->address});
        }
    }
    return node;
}

Index
fold_stack(Store *store, ThreadIds thread, const Walk *walk, const Place *places, CFrames c)
{
    Index node = store_root(store, thread);
    if (walk->too_deep) {
        Index marker = store_blob(store, &(Blob){.size = sizeof(Blob), .kind = BLOB_DEEPER_FRAMES});
        node = store_node(store, (Step){node, marker, 0});
    }
    while (c.depth > 0 && c.frames[c.depth - 1].top > walk_outermost_anchor(walk)) {
        c.depth--; /* what started Python */
    }
    for (size_t i = walk->depth; i-- > 0;) {
        const Place *place = &places[i];
        if (walk->frames[i].anchor != 0) {
            node = fold_c_frames(store, node, &c, walk->frames[i].anchor);
        }
        if (place->started) {
            node = store_node(store, (Step){node, place->function, place->line});
        }
    }
    return fold_c_frames(store, node, &c, 0);
}
