# shellcheck shell=bash disable=SC2154 # `lab` sets $here
# How each part of the lab starts.

declare -A MAIN_PROCESS=(
  [cluster]=apiserver [node]=node [hosts]=web1 [router]=r1 [switches]=switches [registry]=registry [s3]=s3
  [systemd]=sys1 [dnf]=rpm1
)

is_up() { running "${MAIN_PROCESS[$1]}"; }

require_possible() { # PART
  local reason
  case $1 in
    cluster | switches | s3) ;;
    node | hosts | systemd | dnf | router | registry)
      reason=$(why_no_root_parts)
      [[ -z $reason ]] || die "\`$1\` needs $reason"
      ;;
    *) die "no part is called \`$1\`; there are cluster, node, hosts, systemd, dnf, router, switches, s3 and registry" ;;
  esac
}

write_kubeconfig() { # FILE ADDRESS
  (umask 077 && cat >"$1") <<YAML
apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: "https://$2:16443", certificate-authority: "$LAB/pki/api.crt"}}]
users: [{name: admin, user: {token: "$(<"$LAB/pki/token")"}}]
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
YAML
}

up_cluster() {
  local pki=$LAB/pki
  require_free 127.0.0.1 16443 12379 12380
  write_kubeconfig "$KUBECONFIG" 127.0.0.1
  start etcd etcd --data-dir "$LAB/etcd" --listen-peer-urls http://127.0.0.1:12380 \
    --listen-client-urls http://127.0.0.1:12379 --advertise-client-urls http://127.0.0.1:12379
  await etcd listening 127.0.0.1 12379
  start apiserver kube-apiserver --etcd-servers http://127.0.0.1:12379 --bind-address 127.0.0.1 \
    --secure-port 16443 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --tls-cert-file "$pki/serve.crt" --tls-private-key-file "$pki/serve.key" \
    --client-ca-file "$pki/api.crt" \
    --token-auth-file "$pki/tokens.csv" --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/16 \
    --service-account-key-file "$pki/sa.key" --service-account-signing-key-file "$pki/sa.key" \
    --service-account-issuer https://kubernetes.default.svc --kubelet-preferred-address-types InternalIP \
    --allow-privileged
  await apiserver kubectl get --raw /readyz
  start controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --service-account-private-key-file "$pki/sa.key" --root-ca-file "$pki/api.crt" \
    --kube-api-qps 200 --kube-api-burst 400 --flex-volume-plugin-dir "$LAB/volume-plugins"
  start scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  await controllers kubectl get serviceaccount default
}

# The path of a socket is limited to 107 bytes, and $LAB may be longer.
node_ctr() { (cd "$LAB/node" && ctr --address /proc/self/cwd/containerd.sock --namespace k8s.io "$@"); }

import_image() { # NAME:TAG COMMAND: a BusyBox image whose /www/index.html holds its name
  local dir applet layer
  dir=$(mktemp -d "$LAB/image.XXXX")
  mkdir -p "$dir"/root/{bin,www,tmp}
  cp "$TOOLS/busybox" "$dir/root/bin/"
  for applet in $("$TOOLS/busybox" --list | grep -vx busybox); do ln -s busybox "$dir/root/bin/$applet"; done
  echo "$1" >"$dir/root/www/index.html"
  tar -C "$dir/root" -cf "$dir/layer.tar" .
  layer=sha256:$(sha256sum <"$dir/layer.tar" | cut -d' ' -f1)
  jq -n --arg run "$2" --arg layer "$layer" --arg arch "$(dpkg --print-architecture)" \
    '{architecture: $arch, os: "linux", config: {Env: ["PATH=/bin"], Cmd: ["sh", "-c", $run]},
      rootfs: {type: "layers", diff_ids: [$layer]}}' >"$dir/config.json"
  jq -n --arg tag "$1" '[{Config: "config.json", RepoTags: [$tag], Layers: ["layer.tar"]}]' >"$dir/manifest.json"
  tar -C "$dir" -cf - manifest.json config.json layer.tar | node_ctr images import - >/dev/null
  rm -r "$dir"
}

# A lab that was killed leaves these behind. While they hold a process they are another lab's.
remove_unused_node_network() {
  [[ -z $(ip netns pids runbook-node 2>/dev/null) ]] || return 0
  ip link del runbook0 2>/dev/null || true
  ip netns del runbook-node 2>/dev/null || true
}

# The node has namespaces of its own. Its one link leads to this machine, with no route beyond.
up_node() {
  local node=$LAB/node serve='trap exit TERM; httpd -f -p 8080 -h /www & wait'
  is_up cluster || die "the node needs the cluster; name that first"
  mkdir -p "$node/cni"
  remove_unused_node_network
  ip netns add runbook-node || die "cannot make the node's network; is another lab up, or is this an unprivileged container?"
  ip link add runbook0 type veth peer name eth0 netns runbook-node
  ip addr add 10.213.0.1/30 dev runbook0
  ip link set runbook0 up
  ip -n runbook-node addr add 10.213.0.2/30 dev eth0
  ip -n runbook-node link set eth0 up
  ip -n runbook-node link set lo up
  start node-link socat TCP-LISTEN:16443,bind=10.213.0.1,fork,reuseaddr,nodelay TCP:127.0.0.1:16443,nodelay
  write_kubeconfig "$node/kubeconfig" 10.213.0.1
  cp "$here/node/pods.conflist" "$node/cni/"
  cp "$here"/node/{containerd.toml,kubelet.yaml} "$node/"
  start node ip netns exec runbook-node unshare --pid --fork --kill-child --mount-proc --uts "$here/node/init" "$node"
  await node node_ctr version
  import_image localhost/pause:1 'exec sleep 2147483647'
  import_image localhost/app:1 "$serve"
  import_image localhost/app:2 "$serve"
  import_image localhost/app:broken 'echo "fatal: DATABASE_URL is not set"; exit 3'
  await node kubectl wait --for condition=Ready node/node1 --timeout 1s
}

# A host is a real sshd on a copy-on-write view of this machine: what a play changes there is thrown away.
up_box() { # NAME ADDRESS KIND [SCRIPT DIRECTORY]: the script prepares the host, and runs there in a copy of the directory
  require_free "$2" 2222
  mkdir -p "$LAB/box/$1"
  start "$1" unshare --mount --pid --fork --kill-child --uts "$here/box/init" "$LAB" "$@"
  await "$1" listening "$2" 2222
}

up_hosts() {
  local number
  for number in $(seq "${LAB_HOSTS:-2}"); do up_box "web$number" "127.0.1.$number" host; done
}

up_router() { up_box r1 127.0.2.1 router; }

up_switches() {
  require_free 127.0.3.1 2222
  start switches "$TOOLS/py/bin/python" -B "$here/switch/serve.py" --host-key "$LAB/host_key" --state "$LAB/switch"
  await switches listening 127.0.3.1 2222
}

# MinIO takes a directory for a bucket. Unless it is told not to, it asks its makers for updates.
up_s3() {
  require_free 127.0.0.1 19000
  mkdir -p "$LAB/s3/state"
  printf '%s\n' AWS_ENDPOINT_URL=http://127.0.0.1:19000 AWS_REGION=us-east-1 \
    AWS_ACCESS_KEY_ID=user-of-the-lab AWS_SECRET_ACCESS_KEY=state-of-the-lab >"$LAB/s3.env"
  start s3 env HOME="$LAB" MINIO_UPDATE=off MINIO_BROWSER=off \
    MINIO_ROOT_USER=user-of-the-lab MINIO_ROOT_PASSWORD=state-of-the-lab \
    "$TOOLS/s3/bin/minio" server --address 127.0.0.1:19000 "$LAB/s3"
  await s3 grep -q '^API: ' "$LAB/log/s3.log"
}

serve_registry() { # NAME PORT TLS_SETTINGS
  cat >"$LAB/registry/$1.yaml" <<YAML
version: 0.1
storage: {filesystem: {rootdirectory: "$LAB/registry/data"}}
auth: {htpasswd: {realm: lab, path: "$LAB/registry/htpasswd"}}
http: {addr: "127.0.0.1:$2", tls: {$3}}
YAML
  start "$1" "$TOOLS/docker-registry" serve "$LAB/registry/$1.yaml"
  await "$1" listening 127.0.0.1 "$2"
}

# One store of images and charts, served with TLS and without.
up_registry() {
  require_free 127.0.0.1 15443 15000
  mkdir -p "$LAB/registry"
  # shellcheck disable=SC2016 # the bcrypt hash of `registry-lab`
  echo 'lab:$2b$04$runbooklabregistrysaluAYiQCk4vq2GVIjE3npBL9UvghpDpTly' >"$LAB/registry/htpasswd"
  serve_registry registry 15443 "certificate: \"$LAB/pki/serve.crt\", key: \"$LAB/pki/serve.key\""
  serve_registry registry-plain 15000 ""
}
