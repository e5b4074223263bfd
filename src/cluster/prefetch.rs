//! Replaces many reads of single objects by one list request, for the length of a task.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{ClusterReader, Json, ObjectAddress, ObjectSelection, text};

/// If fewer objects of a kind are expected, they are read one by one.
const MIN_OBJECTS_FOR_LIST: usize = 4;
/// A list is cut off at this many objects for each expected one, because most objects in a namespace may be unrelated
/// to the task.
const MAX_LISTED_PER_EXPECTED: usize = 4;

/// The objects that a task is expected to read, and the lists that were fetched to answer those reads.
#[derive(Default)]
pub(crate) struct Prefetch {
    /// The number of items in the task's loop. Later items are likely to read the same kinds as the first ones.
    loop_length: usize,
    state: Mutex<PrefetchCache>,
}

#[derive(Default)]
struct PrefetchCache {
    /// The number of expected objects, by kind alone (`None`) and by kind and namespace.
    expected: HashMap<(String, Option<String>), usize>,
    /// The fetched lists, by client and URL path. A list is `None` if the request failed, as it does for a user who may
    /// only `get`.
    lists: HashMap<(usize, String), Arc<OnceCell<Option<PrefetchedList>>>>,
    /// The objects that were read once. They may have been written since, so a list no longer answers for them.
    already_read: HashSet<(String, Option<String>, String)>,
}

struct PrefetchedList {
    objects: Mutex<HashMap<String, Json>>,
    is_complete: bool,
}

impl Prefetch {
    pub(crate) fn for_loop(loop_length: usize) -> Self {
        Self { loop_length, state: Mutex::default() }
    }

    /// Records that the object of this manifest will be read.
    pub(crate) fn expect(&self, manifest: &Json) {
        let (kind, expected) = (text(&manifest["kind"]), &mut self.state.lock().expected);
        for namespace in [None, Some(text(&manifest["metadata"]["namespace"]).to_owned())] {
            *expected.entry((kind.into(), namespace)).or_default() += 1;
        }
    }

    /// Returns the object from a list, or `Some(None)` if the list shows that it does not exist. Returns `None` if the
    /// object must be read directly, as it always must after its first read.
    pub(super) async fn take(&self, reader: &ClusterReader, address: &ObjectAddress) -> Option<Option<Json>> {
        let ObjectAddress { resource, namespace, name } = address;
        let (list, expected) = {
            let mut state = self.state.lock();
            let is_first = state.already_read.insert((resource.plural.clone(), namespace.clone(), name.clone()));
            let expected = *state.expected.get(&(resource.kind.clone(), namespace.clone()))?;
            // Secrets are never listed, because that would also fetch the Secrets of others.
            if !is_first || expected < MIN_OBJECTS_FOR_LIST || resource.is_secret() || address.lacks_namespace() {
                return None;
            }
            let key = (Arc::as_ptr(&reader.client).addr(), resource.path(namespace.as_deref()));
            (state.lists.entry(key).or_default().clone(), expected)
        };
        let max_objects = MAX_LISTED_PER_EXPECTED * expected.max(self.loop_length);
        let listed = list.get_or_init(|| PrefetchedList::read(reader, address, max_objects)).await.as_ref()?;
        let found = listed.objects.lock().remove(name);
        (found.is_some() || listed.is_complete).then_some(found)
    }
}

impl PrefetchedList {
    async fn read(
        reader: &ClusterReader,
        ObjectAddress { resource, namespace, .. }: &ObjectAddress,
        max_objects: usize,
    ) -> Option<Self> {
        let selection =
            ObjectSelection { resource: resource.clone(), namespace: namespace.clone(), ..ObjectSelection::default() };
        let (objects, version) = reader.list_pages(&selection, max_objects).await.ok()?;
        let by_name = objects.into_iter().map(|object| (text(&object["metadata"]["name"]).to_owned(), object));
        Some(Self { objects: Mutex::new(by_name.collect()), is_complete: version.is_some() })
    }
}
