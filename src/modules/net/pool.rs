//! The run's pool of device sessions, so that runbook logs in to each device once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use tokio::sync::Mutex;

use crate::contract::{Context, Pool};
use crate::device::{Device, Platform};
use crate::ssh;
use crate::value::Location;

/// A device's connection, shared by all tasks of the run. One task at a time locks it.
pub(super) struct DeviceSession {
    pub device: Device,
    /// The location of the last task that used the device.
    pub last_task: Option<Location>,
}

/// Address, port, user, proxies and platform. Inventory hosts that agree in all of these are one device, and see each
/// other's changes.
type DeviceIdentity = (String, Option<u16>, Option<String>, Vec<String>, &'static str);

struct PooledDevice {
    /// The inventory names under which the device has been used.
    hosts: HashSet<String>,
    session: Arc<Mutex<DeviceSession>>,
}

#[derive(Default)]
pub(super) struct DevicePool(parking_lot::Mutex<HashMap<DeviceIdentity, PooledDevice>>);

impl DevicePool {
    /// The session for the task's device, which is created unconnected on first use.
    pub(super) fn session(
        &self,
        context: &Context,
        ssh: &ssh::SshSettings,
        platform: &'static Platform,
    ) -> Arc<Mutex<DeviceSession>> {
        let new_session = || Arc::new(Mutex::new(DeviceSession { device: Device::new(platform), last_task: None }));
        let mut devices = self.0.lock();
        let pooled =
            devices.entry((ssh.address.clone(), ssh.port, ssh.user.clone(), ssh.route_arguments(), platform.name));
        let pooled = pooled.or_insert_with(|| {
            context.count_connection(ssh);
            PooledDevice { hosts: HashSet::new(), session: new_session() }
        });
        pooled.hosts.insert(context.host.to_string());
        pooled.session.clone()
    }

    /// Discards what has been read of the host's configurations, after something other than its session has written.
    pub(super) async fn forget_configurations(&self, host: &str) {
        for session in self.sessions(|pooled| pooled.hosts.contains(host)) {
            session.lock().await.device.clear_caches();
        }
    }

    fn sessions(&self, is_selected: impl Fn(&PooledDevice) -> bool) -> Vec<Arc<Mutex<DeviceSession>>> {
        self.0.lock().values().filter(|pooled| is_selected(pooled)).map(|pooled| pooled.session.clone()).collect()
    }

    /// Disconnects the devices that `is_selected` accepts, except those for which `must_stay_open` is true.
    fn disconnect(
        &self,
        is_selected: impl Fn(&PooledDevice) -> bool,
        must_stay_open: fn(&Device) -> bool,
    ) -> BoxFuture<'static, ()> {
        let all = join_all(self.sessions(is_selected).into_iter().map(|session| async move {
            let device = &mut session.lock().await.device;
            if !must_stay_open(device) {
                device.disconnect().await;
            }
        }));
        Box::pin(async { drop(all.await) })
    }
}

impl Pool for DevicePool {
    fn reset<'a>(&'a self, host: &'a str) -> BoxFuture<'a, ()> {
        self.disconnect(|pooled| pooled.hosts.contains(host), |_| false)
    }

    fn release<'a>(&'a self, host: &'a str) -> BoxFuture<'a, ()> {
        self.disconnect(|pooled| pooled.hosts.contains(host), Device::needs_its_session)
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.disconnect(|_| true, |_| false)
    }
}
