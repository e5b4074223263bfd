//! One list in place of many single reads, for the length of a task.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Address, Json, Reader, Selection, text};

/// Fewer objects of a kind are read one by one.
const WORTH_A_LIST: usize = 4;
/// A list is cut off at this many objects for each that may be wanted, since most of a namespace may be strangers'.
const LISTED_FOR_EACH: usize = 4;

#[derive(Default)]
pub struct Prefetch {
    /// How many items the task's loop has. The later ones are likely to want what the first do.
    items: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By kind, and by kind and namespace.
    expected: HashMap<(String, Option<String>), usize>,
    /// By client and path. There is none if listing failed, as it does for a user who may only `get`.
    lists: HashMap<(usize, String), Arc<OnceCell<Option<Listed>>>>,
    /// These may have been written since.
    asked_for: HashSet<(String, Option<String>, String)>,
}

struct Listed {
    objects: Mutex<HashMap<String, Json>>,
    is_whole: bool,
}

impl Prefetch {
    pub fn for_items(items: usize) -> Self {
        Self { items, state: Mutex::default() }
    }

    /// Notes that the object of this manifest will be read.
    pub fn expect(&self, manifest: &Json) {
        let (kind, expected) = (text(&manifest["kind"]), &mut self.state.lock().expected);
        for namespace in [None, Some(text(&manifest["metadata"]["namespace"]).to_owned())] {
            *expected.entry((kind.into(), namespace)).or_default() += 1;
        }
    }

    /// The object or its absence, if a list tells. It does so once for each object.
    pub(super) async fn take(&self, reader: &Reader, address: &Address) -> Option<Option<Json>> {
        let Address { resource, namespace, name } = address;
        let (list, expected) = {
            let mut state = self.state.lock();
            let is_first = state.asked_for.insert((resource.plural.clone(), namespace.clone(), name.clone()));
            let expected = *state.expected.get(&(resource.kind.clone(), namespace.clone()))?;
            // Other people's secrets are never fetched.
            if !is_first || expected < WORTH_A_LIST || resource.is_secret() || address.lacks_namespace() {
                return None;
            }
            let key = (Arc::as_ptr(&reader.client).addr(), resource.path(namespace.as_deref()));
            (state.lists.entry(key).or_default().clone(), expected)
        };
        let most = LISTED_FOR_EACH * expected.max(self.items);
        let listed = list.get_or_init(|| Listed::read(reader, address, most)).await.as_ref()?;
        let found = listed.objects.lock().remove(name);
        (found.is_some() || listed.is_whole).then_some(found)
    }
}

impl Listed {
    async fn read(reader: &Reader, Address { resource, namespace, .. }: &Address, most: usize) -> Option<Self> {
        let selection = Selection { resource: resource.clone(), namespace: namespace.clone(), ..Selection::default() };
        let (objects, version) = reader.pages(&selection, most).await.ok()?;
        let by_name = objects.into_iter().map(|object| (text(&object["metadata"]["name"]).to_owned(), object));
        Some(Self { objects: Mutex::new(by_name.collect()), is_whole: version.is_some() })
    }
}
