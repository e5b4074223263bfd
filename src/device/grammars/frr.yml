# The configuration of FRRouting's vtysh. `config/grammar.rs` and `config/mode.rs` say what each field means.
noise: '^([!#]|Building configuration|Current configuration ?:|[\w.-]+[#>] ?(sh|$)|end$)'
leaves: '^(exit|quit|exit-[a-z-]+)$'
actions: '^do '
free_text: [description, remark]
masks: ['^ip route [\d.]+( [\d.]+)']
spellings:
  - ['^(ip(v6)? route \S+( [\d.]+)?) (?i:null0)\b', '$1 Null0']
  - ['^(ip(v6)? route \S+( [\d.]+)? \S+) 1$', '$1']
  - ['^(address-family ipv[46])$', '$1 unicast']
doubts:
  # A mask is shown as a prefix length.
  - {line: '^no (network [\d.]+( |$)|aggregate-address [\d.]+ )'}
  # From 10.4, forwarding that is off in the kernel is shown only if FRR turned it off.
  - {line: '^ip(v6)? forwarding$', if_shown: '^frr version (10\.([4-9]|\d\d)|1[1-9]\.|[2-9]\d\.)'}
default_family: {router: '^router bgp ', section: address-family ipv4 unicast}
has_independent_sections: true
stand_alone: '^router '
rivals:
  - ['^ip ospf area ', '^network \S+ area ']
  - ['^network \S+ area ', '^ip ospf area ']
  - ['route-reflector-client$', '^neighbor ']
takes_along:
  - ['^no (neighbor \S+)(?: remote-as\b| peer-group\b| interface\b|$)', '$1']
prerequisites:
  - {line: '^(neighbor \S+) ', needs: [$1 remote-as *, $1 peer-group *, $1 interface *, $1 inherit *]}
  - {line: '^(neighbor [A-Za-z_][^\s:]*) ', needs: [$1 peer-group *, $1 interface *]}
  - {line: '^neighbor \S+ peer-group (\S+)', needs: [neighbor $1 peer-group]}
permanent: '^(interface |vrf | address-family |hostname |frr |line vty|service integrated)'
removals:
  - ['^((ip |ipv6 |bgp )?(prefix-list|access-list|community-list|as-path|route) .*)', 'no $1']
  - ['^(neighbor \S+ remote-as .*)', 'no $1']
  - ['^(area \S+ (stub|nssa))\b.*', 'no $1']
clashes:
  - '^(router bgp) \S+( vrf \S+)?$'
  - '^(route-map \S+) \S+ (\d+)$'
  - '^((?:ip |ipv6 |bgp )?(?:\S+ )?\S+-list (?:\S+ )?\S+) seq \d+ (.*)'
  - '^(neighbor \S+ peer-group|ip ospf area|network \S+ area) \S'
  - '^(redistribute \S+|area \S+ range \S+)'
merges: '^(ip(?:v6)? route \S+) (Null0|reject|blackhole|)\S*$'
definitions: ['^(?:(?:ip|ipv6) prefix-list|access-list|bgp (?:community-list \w+|as-path access-list)|route-map|vrf) (\S+)']
sequenced: '^(?<list>((ip |ipv6 |bgp as-path )?(prefix|access)-list|bgp community-list (standard|expanded)) \S+)( seq (?<number>\d+))? (?<rule>(permit|deny) .*)'

modes:
  top:
    sections:
      interface *: interface
      router bgp|ospf|ospf6|rip|isis: router
      route-map *: route-map
      vrf *: vrf
    settings: [hostname, password, enable password, ip|ipv6 prefix-list * seq *, access-list * seq *,
      bgp community-list standard|expanded * seq *, bgp as-path access-list * seq *, log syslog|file|stdout,
      ip|ipv6 route * *, ip|ipv6 route * * = <n>|tag]
    entries: [ip|ipv6 route, ip|ipv6 route * * *]
    defaults: [ip|ipv6 forwarding]
    keywords: [access-list, bfd, debug, do, frr, ip|ipv6 prefix-list|protocol|nht, key chain, line vty, log, service]
  interface:
    settings: [description, bandwidth, ip ospf cost|area|network|priority|hello-interval|dead-interval]
    entries: [shutdown, ip|ipv6 address, ip ospf passive]
    defaults: [link-detect]
    keywords: [ip ospf|pim|igmp|rip, ipv6 nd|ospf6, isis]
  router:
    sections: {address-family: address-family}
    settings: [bgp|ospf router-id, neighbor * remote-as|description|update-source|password|ebgp-multihop]
    entries: [neighbor * shutdown, neighbor * peer-group, network * area]
    keywords: [address-family ipv4|ipv6 unicast, area, bgp, default-information, neighbor, network,
      passive-interface, redistribute, timers, vrf-policy]
  address-family:
    settings: [maximum-paths]
    bindings: [neighbor * route-map|prefix-list|filter-list]
    entries: [network, aggregate-address, redistribute, neighbor * next-hop-self]
    keywords: [neighbor * activate|soft-reconfiguration|default-originate|send-community]
  route-map:
    settings: [description, call, on-match, match tag|metric|interface|community|as-path,
      match ip|ipv6 address prefix-list, set local-preference|metric|weight|origin|tag|community, set as-path prepend]
    keywords: [match, set]
  vrf:
    settings: [vni, ip|ipv6 route * *, ip|ipv6 route * * = <n>|tag]
    entries: [ip|ipv6 route, ip|ipv6 route * * *]
