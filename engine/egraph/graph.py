"""The e-graph while it grows: who uses each class, which forms a pattern sees in it, and what has changed."""

from collections import defaultdict
from collections.abc import Iterable

from congrue.engine.analysis.uses import note_uses
from congrue.engine.egraph.builder import Builder
from congrue.engine.egraph.classes import Classes
from congrue.engine.egraph.report import Entry
from congrue.engine.enodes import EClass, ENode, Relation, leaders_seeing
from congrue.engine.language.rule import NO_PERMISSIONS
from congrue.engine.pruning import pruned
from congrue.engine.terms import Term

# Matches multiply with the sizes of classes, so a pattern sees no more forms of one operand than this.
MOST_FORMS = 24
CONGRUENCE = "congruence"  # the maker of a copy, as the explorer names it

type Form = tuple[ENode, bool]  # and whether it lies behind a link


class EGraph:
    def __init__(self, builder: Builder, classes: Classes) -> None:
        self.builder, self.nodes = builder, builder.nodes
        self.classes = classes
        # Nodes with an operand that no longer leads its class. Each has a copy on the leaders, which rules see instead.
        self.stale: set[ENode] = set()
        self._users: defaultdict[ENode, list[ENode]] = defaultdict(list)
        self._indexed = 0
        self._changed: dict[ENode, None] = {}  # a member of each class that has gained a form
        self._joined: list[ENode] = []  # former leaders, whose users are yet to be copied
        self._replaced: list[tuple[ENode, ENode]] = []  # likewise, the ends of links
        self._first_sources: dict[ENode, ENode] = {}  # by target: the links that wait for it to be met again
        self._propagated: set[tuple[ENode, ENode]] = set()
        self._forms: dict[EClass, list[Form]] = {}

    def record(self, source: ENode, target: ENode, relation: Relation, is_new: bool) -> None:
        """Note that the target refines the source. `is_new` says that it was made just now."""
        if source.leader is target.leader:
            return
        if relation is Relation.EQUAL and target.scope is source.scope and not target.head.constant:
            if self._size(source) + self._size(target) <= MOST_FORMS:
                self._merge(source, target)
                return
            pruned("forms of a full class")
            relation = Relation.CHOOSES
        elif relation >= Relation.CHOOSES:
            pruned("matches through a rounded or fast-math result")
        if not self.classes.link(source, target, max(relation, Relation.REFINES)):
            return
        self._changed[source] = None
        # A pattern can only find that an operand is a constant, or is the same as another, if it stands there itself.
        if is_new and not target.head.constant:
            self._first_sources[target] = source
        else:
            first = [self._first_sources.pop(each) for each in target.forms if each in self._first_sources]
            self._replaced += [(each, target) for each in (*first, source)]

    def _size(self, node: ENode) -> int:
        return sum([each not in self.stale for each in node.eclass.members]) if node.eclass else 1

    def _merge(self, first: ENode, second: ENode) -> None:
        if joined := self.classes.merge(first, second):
            self._joined.append(joined)
            self._changed[first] = None

    @property
    def needs_rebuilding(self) -> bool:
        return bool(self._joined or self._replaced)

    def rebuild_step(self) -> None:
        """Copy the users of what was merged or replaced. A copy that has a twin merges with it, which is congruence."""
        joined, self._joined = self._joined, []
        for user in self._users_of(joined):
            self._copy(user, tuple([arg.leader for arg in user.args]), Relation.EQUAL)
        if self._joined:
            return
        pairs = dict.fromkeys([(source.leader, target.leader) for source, target in self._replaced])
        self._replaced, replacements = [], {}
        for source, target in pairs:
            if source in replacements:
                self._replaced.append((source, target))
            elif source is not target and (source, target) not in self._propagated:
                self._propagated.add((source, target))
                replacements[source] = target
        for user in self._users_of(replacements):
            self._copy(user, tuple([replacements.get(arg, arg).leader for arg in user.args]), Relation.REFINES)

    def _copy(self, user: ENode, args: tuple[ENode, ...], relation: Relation) -> None:
        builder, size = self.builder, len(self.nodes)
        if builder.journal is not None:
            builder.journal.append(Entry(None, user, Term(user.head, args), relation is Relation.EQUAL))
        withheld = builder.withheld.get(user, NO_PERMISSIONS)
        made, simplified = builder.add(user.head, args, user.scope, None, withheld)
        if withheld:
            builder.withhold(withheld, made)
        if user in builder.reused:
            builder.reused.add(made)
        if builder.journal is not None:
            builder.credit(CONGRUENCE, size)
        note_uses(self.nodes[size:], [made], user)
        self.classes.matched.add(user)
        is_copy = made is not user and made.head is user.head and set(made.args) == set(args)
        if is_copy and relation is simplified is Relation.EQUAL and made.scope is user.scope:
            # A user whose copy was simplified away stays in sight, or its form would be lost.
            self.stale.add(user)
            self._merge(user, made)  # however full the class is, since the copy takes the user's place
        else:
            self.record(user, made, max(relation, simplified), made.id >= size)

    def _users_of(self, leaders: Iterable[ENode]) -> list[ENode]:
        users, stale = self._users, self.stale
        if leaders := list(leaders):
            for node in self.nodes[self._indexed :]:
                for arg in node.args:
                    users[arg].append(node)
            self._indexed = len(self.nodes)
        return list({user: None for each in leaders if each in users for user in users[each] if user not in stale})

    def take_changes(self) -> list[ENode]:
        """The nodes that see a new form of some operand since the last call."""
        changed, self._changed = self._changed, {}
        self._forms.clear()
        return self.watchers(changed)

    def watchers(self, nodes: Iterable[ENode]) -> list[ENode]:
        """The nodes that see any of these as a form of an operand."""
        return self._users_of(leaders_seeing(nodes))

    def forms_seen(self, node: ENode) -> list[Form]:
        """The members of its class, then what the links from there lead to. Good until the classes change."""
        own = node.eclass
        if own is None:
            return [(node, False)]
        if own not in self._forms:
            found, reached = list[Form](), [own]
            for eclass in reached:
                if len(found) >= MOST_FORMS:
                    pruned("forms of a full class")
                    break
                found += [(each, eclass is not own) for each in eclass.members if each not in self.stale]
                for target in eclass.targets:
                    if target.eclass and target.eclass not in reached:
                        reached.append(target.eclass)
            self._forms[own] = found
        return self._forms[own]
