"""Record the call tree, print it, and follow its heaviest path."""

from spelling import suggest

import fastlsprof

profile = fastlsprof.Profile(tree=True)
profile.runcall(suggest, "enumarate")
recording = profile.recording()
print(recording.report("tree"))

node = recording.tree
while node.children:
    node = max(node.children, key=lambda child: child.total_time)
    print(f"{node.total_time / recording.total_time:4.0%} {node.function.name}")
