# The configuration of Cisco NX-OS. `config/grammar.rs` and `config/mode.rs` say what each field means.
noise: '^([!#]|/\*|\*/|[\w.-]+# ?(sh|$)|end$)'
unshown: '^(boot|license|install|key config-key|crypto key|hardware access-list tcam)\b'
blocks:
  - {opens: '^(banner (?:motd|exec)) +(\S)'}
invitation: 'Enter TEXT message'
leaves: '^(exit|exi)$'
actions: '^(do|default|resequence|copy|clear|checkpoint|ssh key) '
separator: '\s;(\s|$)'
free_text: [description, remark, name, location, contact]
ports: [Ethernet, port-channel, loopback, Vlan, mgmt, nve, Tunnel, 'Null']
spellings:
  - ['^switchname\b', hostname]
  - ['^(username \S+ password( \d)? \S+)$', '$1 role network-operator']
  - ['^(ntp (server|peer) \S+( prefer)?)( key \d+)?$', '$1 use-vrf default$4']
  - ['^(snmp-server community \S+)( ro)?$', '$1 group network-operator']
  - ['^(snmp-server community \S+) rw$', '$1 group network-admin']
  - ['^(route-map \S+ (permit|deny))$', '$1 10']
  - ['^((\d+ )?(permit|deny) .+?) host (\d+\.[\d.]+)', '$1 $4/32']
  - ['^((\d+ )?(permit|deny) .+?) host (\d+\.[\d.]+)', '$1 $4/32']
  - ['^(ip route \S+/\d+ \S+) 1$', '$1']
  - ['^(ip router ospf \S+ area) (1?\d?\d)$', '$1 0.0.0.$2']
  - ['^(channel-group \d+) mode on$', '$1']
masks: ['^ip (?:address|route) [\d.]+( [\d.]+)']
ranges:
  - {line: '^interface (\S*\d ?[,-].*)', each: 'interface '}
  - {line: '^vlan (\d+[,-][\d,-]+)$', each: 'vlan '}
repeats_sections: true
expansions:
  - ['^route-target both (\d.*)$', [route-target import $1, route-target export $1]]
word_lists: '^(match (?:ip|ipv6) (?:address|next-hop|route-source) prefix-list|match (?:as-path|community|extcommunity|tag|interface)) \S'
ordered:
  - {line: '^(ip as-path access-list \S+|ip (?:ext)?community-list \w+ \S+) (?:permit|deny) '}
  - {section: '^policy-map ', line: '^(class) ', except: 'class-default$'}
  - {section: '^aaa group server ', line: '^(server)(?:-private)? '}
implied:
  - {line: switchport, section: '^interface (Ethernet|port-channel)[\d/]+$', if_system: system default switchport}
  - {line: no switchport, section: '^interface (Ethernet|port-channel)', if_system: no system default switchport}
  - {line: shutdown, section: '^interface (Vlan|nve|Tunnel|\S+\.\d+$)'}
  - {line: shutdown, section: '^interface Ethernet', if_holds: no switchport}
  - {line: shutdown, section: '^interface Ethernet', if_holds: switchport, if_system: system default switchport shutdown}
  - {line: no shutdown, section: '^interface Ethernet', if_holds: switchport,
    if_system: no system default switchport shutdown}
  - {line: no shutdown, section: '^interface (loopback|mgmt|port-channel)'}
doubts:
  # The device may show these in other words, in another place or not at all.
  - {line: '^no ((\d+ )?(permit|deny|remark)|spanning-tree vlan|feature (ssh|sftp))'}
  - {line: '^no match', if_shown: '^match'}
  - {line: '^switchport ', if_shown: '^no switchport$'}
vlan_lists: [switchport trunk allowed vlan]
services:
  tcp: {7: echo, 9: discard, 13: daytime, 19: chargen, 20: ftp-data, 21: ftp, 23: telnet, 25: smtp, 37: time, 43: whois,
    49: tacacs, 53: domain, 70: gopher, 79: finger, 80: www, 110: pop3, 111: sunrpc, 113: ident, 119: nntp, 179: bgp,
    194: irc, 512: exec, 513: login, 514: cmd, 515: lpd}
  udp: {7: echo, 9: discard, 37: time, 49: tacacs, 53: domain, 67: bootps, 68: bootpc, 69: tftp, 111: sunrpc, 123: ntp,
    137: netbios-ns, 138: netbios-dgm, 161: snmp, 162: snmptrap, 500: isakmp, 514: syslog, 520: rip}
wipes:
  - ['^(no )?vrf member', '^(no )?ip(v6)? ']
excludes:
  - ['^(no )?switchport$', '^(switchport |spanning-tree |ip(v6)? |vrf member|(no )?shutdown)']
prerequisites:
  - {line: '^ip(v6)? address ', needs: [no switchport]}
  - {line: '^switchport ', needs: [switchport]}
  - {line: '^(?:ip (?:port )?access-group|access-class) (\S+)', unless_owned: true,
    needs: [ip access-list $1]}
  - {line: '^vrf member (\S+)', needs: [vrf context $1]}
  - {line: '^(?:router (bgp|ospf|ospfv3|eigrp|isis|rip)|(vpc|hsrp|vrrp)) ', needs: ['feature ${1}${2}']}
  - {line: '^interface Vlan', needs: [feature interface-vlan]}
permanent: '^(interface (Ethernet[\d/]+|mgmt0|Vlan1)$|line |vlan 1$|version |vdc |boot |vrf context management$|copp |rmon event [1-5] |username admin | limit-resource )'
removals:
  - ['^(ip(v6)? (prefix-list|route|address) .*)', 'no $1']
  - ['^((vrf member|ip domain-name|router-id|remote-as|update-source) .*)', 'no $1']
  # With more words, these only take a password, a role or a group away.
  - ['^((?:username|snmp-server user) \S+) (?:password|role|\S+ auth) .*', 'no $1']
  - ['^(snmp-server community \S+) group .*', 'no $1']
takes_along:
  - ['^no ((?:username|snmp-server community) \S+)$', '$1']
clashes:
  - '^(service-policy (?:type \S+ )?(?:input|output)|channel-group|rd|vpc|vn-segment) \S'
  - '^(\d+) (?:permit|deny) '
  - '^(router bgp) \S+$'
  - '^(route-map \S+) \S+ (\d+)$'
  - '^(ip(?:v6)? prefix-list \S+ seq \d+) '
  - '^(ip(?:v6)? prefix-list \S+) seq \d+ (.*)'
replaces: ['^(ip router ospf \S+) area ', '^(ntp authentication-key \d+) ']
definitions: ['^ip(?:v6)? (?:access|prefix)-list (\S+)', '^(?:route-map|vrf context|key chain|vlan|feature) (\S+)',
  '^(?:class|policy)-map (?:.* )?(\S+)$']
sequenced: '^(?<list>ip(v6)? prefix-list \S+)( seq (?<number>\d+))? (?<rule>(permit|deny) .*)'
subnet: '^ip address (\S+)/(\d+)'
management: '^(line vty|interface mgmt0$)'

modes:
  top:
    sections:
      interface *: interface
      vlan <n>: vlan
      line console|vty: line
      router bgp|ospf|ospfv3|eigrp|isis *: router
      ip|ipv6|mac access-list *: access-list
      route-map *: route-map
      vrf context *: vrf
      vpc domain *: vpc
    settings: [hostname, ip domain-name, ip|ipv6 prefix-list * seq *, clock timezone, logging server *,
      logging source-interface, logging timestamp, ntp server|peer *, ntp source, ntp source-interface,
      snmp-server location|contact, snmp-server community * group, snmp-server community * use-ipv4acl,
      spanning-tree mode, spanning-tree vlan <n> priority, banner motd|exec, ip|ipv6 route * <ip>, system jumbomtu,
      username * password]
    entries: [feature *, ip|ipv6 route, snmp-server host *, errdisable recovery cause, nv overlay evpn]
    defaults: [ip domain-lookup, password strength-check, feature ssh]
    usual_defaults: [cdp enable, logging console, spanning-tree mode rapid-pvst, system jumbomtu 9216]
    keywords: [aaa, boot, class-map, cli alias, clock, copp, crypto, default interface, errdisable, event, evpn, fabric,
      hardware, ip name-server, ip dhcp, ip pim, key chain, lldp, logging level|logfile|monitor, monitor, ntp, policy-map,
      radius-server, role, router, snmp-server, spanning-tree mode mst|rapid-pvst, ssh, switchname, system, tacacs-server,
      tacacs-server|radius-server host * key,
      track, username * role|sshkey, vdc, version, vlan]
  interface:
    settings: [description, switchport mode, switchport access vlan, switchport trunk native vlan,
      switchport trunk allowed vlan, ip address, ip ospf cost|network, vrf member, mtu, speed, duplex, bandwidth,
      channel-group, encapsulation, vpc, spanning-tree port type, spanning-tree bpduguard]
    bindings: [ip access-group, ip port access-group, ipv6 traffic-filter]
    entries: [ip address * secondary, ip router, ip dhcp relay address,
      ipv6 address, ip forward, fabric forwarding mode anycast-gateway]
    defaults: [shutdown, switchport, switchport mode access, switchport access vlan 1, switchport trunk native vlan 1,
      switchport trunk allowed vlan all, speed auto, duplex auto, lldp transmit|receive, ip|ipv6 redirects]
    usual_defaults: [mtu 1500, cdp enable, negotiate auto]
    keywords: [switchport mode trunk, switchport trunk allowed vlan add|remove|except, duplex full|half,
      spanning-tree port type edge|network|normal, spanning-tree bpduguard enable|disable,
      channel-group * mode active|passive|on, spanning-tree cost|guard|link-type|bpdufilter, ip ospf|pim|igmp, hsrp,
      service-policy, storm-control, logging event, load-interval, medium, member, source-interface, host-reachability]
  vlan:
    settings: [name, state, mode, vn-segment]
    entries: [shutdown]
    defaults: [state active, mode ce]
  line:
    settings: [exec-timeout, session-limit, terminal length]
    bindings: [access-class, ipv6 access-class]
    defaults: [exec-timeout 30]
  router:
    sections: {address-family: address-family, neighbor *: neighbor, template peer *: neighbor, vrf *: router}
    settings: [router-id, cluster-id]
    entries: [log-neighbor-changes, log-adjacency-changes]
    keywords: [address-family ipv4|ipv6 unicast, address-family l2vpn evpn, area, auto-cost, bestpath,
      default-information, passive-interface, redistribute, timers, vrf context]
  neighbor:
    sections: {address-family: address-family}
    settings: [remote-as, description, update-source, password, ebgp-multihop, inherit peer, timers]
    entries: [shutdown, bfd]
    keywords: [address-family ipv4|ipv6 unicast, address-family l2vpn evpn]
  address-family:
    settings: [maximum-paths, maximum-paths ibgp]
    bindings: [route-map, prefix-list, filter-list]
    entries: [network, next-hop-self, route-reflector-client]
    keywords: [aggregate-address, default-originate, redistribute, route-target, send-community, soft-reconfiguration]
  access-list:
    numbered: true
    entries: [<n>, permit, deny, remark, statistics per-entry]
  route-map:
    settings: [description, set local-preference|metric|weight|origin|tag]
    entries: [match]
    keywords: [set, continue]
  vrf:
    sections: {address-family: address-family}
    settings: [description, rd, vni, ip|ipv6 route * <ip>]
    entries: [ip|ipv6 route]
    keywords: [address-family ipv4|ipv6 unicast, ip name-server|domain-name]
  vpc:
    settings: [role priority, system-priority, peer-keepalive, delay restore]
    entries: [peer-gateway, peer-switch, ip arp synchronize]
    keywords: [auto-recovery]
