//! Which parts of a device's lines are hidden.

use crate::controller::Secrets;
use crate::device::Platform;
use crate::device::config::{DeviceConfig, Grammar};

/// By platform, lines in which `@` stands for a secret, and `<at>` for an at sign. All else on them stays readable.
const WITH_SECRETS: &[(&str, &str)] = &[
    (
        "ios",
        "enable secret @
        enable secret 9 @
        enable password level 12 7 @
        enable algorithm-type scrypt secret @
        username ann privilege 15 secret 5 @
        username secret password 0 @
        username ann one-time secret @
        password 7 @
        ip ftp password 0 @
        ip http client password @
        ppp chap password 7 @
        ppp pap sent-username branch password 0 @
        l2tp tunnel password @
        vtp password @
        neighbor 192.0.2.1 password 7 @
        mpls ldp neighbor 192.0.2.1 password @
        ip ospf authentication-key 7 @
        ip ospf message-digest-key 12 md5 7 @
        area 1 virtual-link 192.0.2.1 message-digest-key 1 md5 @
        ipv6 ospf authentication ipsec spi 500 md5 @
        ospfv3 encryption ipsec spi 1001 esp aes-cbc 128 @
        authentication mode hmac-sha-256 @
        isis password @
        area-password @
        domain-password @
        key-string 7 @
        key @
        key 7 @
        pac key 0 @
        key config-key password-encrypt @
        tacacs-server key 7 @
        tacacs-server host 192.0.2.1 key @
        radius-server host 192.0.2.1 auth-port 1812 acct-port 1813 key 7 @
        server-private 192.0.2.1 timeout 3 key 7 @
        client 192.0.2.1 server-key 0 @
        crypto isakmp key @ address 192.0.2.1
        crypto isakmp key 6 @ hostname branch
        pre-shared-key local 0 @
        pre-shared-key address 192.0.2.1 255.255.255.255 key @
        authentication remote pre-share key @
        set session-key inbound esp @
        ip nhrp authentication @
        standby authentication @
        standby 1 authentication @
        standby 1 authentication text @
        standby 1 authentication md5 key-string 7 @
        vrrp 1 authentication text @
        glbp 1 authentication text @
        ntp authentication-key 10 md5 @
        ntp authentication-key 1 hmac-sha2-256 @
        snmp-server community @ RO 10
        snmp-server community 7 @ RW
        snmp mib community-map @ engineid 800000090300001122334455
        snmp context blue community @ RO
        snmp-server host 192.0.2.1 @
        snmp-server host 192.0.2.1 vrf blue informs version 2c @ bgp
        snmp-server user ann ops v3 auth sha @ priv aes 128 @ access 10
        snmp-server user ann ops v3 encrypted auth md5 @ priv des56 @
        security wpa psk set-key ascii 0 @
        wpa-psk ascii 7 @
        sap pmk @
        cts sxp default password 7 @
        ip wccp 61 password @
        license smart trust idtoken @
        test aaa group ISE ann @
        path scp://noc:@<at>192.0.2.1/archive
        action 1.0 cli command \"enable secret @
        no username ann password @
        ena sec @
        user ann pass @
        snmp-s comm @ ro
        neighbor 192.0.2.1 pa @
        ip ospf authentication-k @
        standby 1 auth @
        snmp-server us ann ops v3 auth sha @
        ENABLE SECRET @
        an-unknown-feature shared-secret @",
    ),
    (
        "nxos",
        "username admin password 5 @  role network-admin
        snmp-server user admin network-admin auth md5 @ priv aes-128 @ localizedkey
        snmp-server user ann auth sha-256 @ priv @ localizedV2key engineID 128:0:0:9
        snmp-server community @ group network-operator
        snmp-server mib community-map @ context blue
        snmp-server host 192.0.2.1 traps version 2c @ udp-port 2162
        tacacs-server host 192.0.2.1 key 7 @ timeout 5
        radius-server host 192.0.2.1 key 7 @ authentication accounting
        ldap-server host 192.0.2.1 rootDN cn=admin password 7 @
        password 3 @
        ip ospf message-digest-key 1 md5 3 @
        ip pim hello-authentication ah-md5 3 @
        authentication @
        authentication text @
        authentication md5 key-string @
        key-octet-string 7 @
        bfd authentication Keyed-SHA1 key-id 1 hex-key @
        description uplink ; username ann password @ ; feature bgp",
    ),
    (
        "eos",
        "aaa root secret sha512 @
        boot secret 5 @
        username ann privilege 15 role network-admin secret sha512 @
        neighbor SPINES password 8a @
        isis authentication key 7 @
        isis authentication key-id 2 algorithm sha-256 key 7 @
        ip ospf message-digest-key 1 sha256 7 @
        ospfv3 authentication ipsec spi 256 sha1 passphrase 7 @
        vrrp 1 peer authentication ietf-md5 key-string 7 @
        ntp authentication-key 1 sha1 7 @
        tacacs-server host 192.0.2.1 vrf MGMT key 7 @
        snmp-server host 192.0.2.1 vrf MGMT version 2c @
        snmp-server user ann ops v3 localized f5717f auth sha256 @ priv aes192 @
        shared-key 7 @
        key @
        exec /usr/bin/TerminAttr -cvauth=@ -cvvrf=MGMT",
    ),
    (
        "frr",
        "password 8 @
        enable password @
        neighbor 192.0.2.1 password @
        ip rip authentication string @
        isis password md5 @
        openfabric password clear @
        area-password clear @
        ipv6 ospf6 authentication key-id 1 hash-algo hmac-sha-256 key @
        ip nhrp authentication @
        tcp-md5-auth @
        key-string @",
    ),
];

const WITHOUT_SECRETS: &str = "service password-encryption
    no service password-recovery
    password encryption aes
    no password strength-check
    security passwords min-length 12
    username ann privilege 1 nopassword
    username ann ssh-key ssh-ed25519 AAAAC3Nza ann
    key chain OSPF-KEY
    key 10
    ip ospf authentication message-digest
    ip ospf authentication key-chain OSPF-KEY
    standby 1 authentication md5 key-chain HSRP
    isis authentication mode md5 level-2
    authentication port-control auto
    authentication periodic
    aaa authentication login default group tacacs+ local
    crypto key generate rsa modulus 2048
    ntp server 192.0.2.1 key 1 prefer
    ntp trusted-key 1
    set community 65000:1 additive
    match community CUSTOMERS
    ip community-list standard CUSTOMERS permit 65000:1
    neighbor 192.0.2.1 send-community extended
    neighbor 192.0.2.1 route-map SET-COMMUNITY out
    neighbor 192.0.2.1 description key customer
    route-map SET-COMMUNITY permit 10
    ip route vrf secret 0.0.0.0 0.0.0.0 192.0.2.1
    neighbor 192.0.2.1 password shared-secret profile BGP algorithm aes-128-cmac-96
    passive-interface Loopback0
    snmp-server enable traps snmp authentication linkdown
    snmp-server group ops v3 priv read ALL
    snmp-server host 192.0.2.1 version 3 priv ann
    snmp-server host 192.0.2.1 use-vrf management
    snmp-server location key west
    description secret lab
    10 remark password servers
    show key chain
    copy https://192.0.2.1:8443/image flash:";

fn grammar(platform: &str) -> &'static Grammar {
    &Platform::named(platform).unwrap().grammar
}

/// The text as the filter for secrets leaves it, after the secrets of `line` were registered.
fn filtered(line: &str, text: &str) -> String {
    let secrets = Secrets::default();
    grammar("ios").register_secrets(line, &secrets);
    secrets.hide(text).into_owned()
}

#[test]
fn every_secret_is_hidden_and_the_rest_of_its_line_is_not() {
    let mut wrong = Vec::new();
    for (platform, forms) in WITH_SECRETS {
        for form in forms.lines() {
            for secret in ["Hush-1", "walnut", "20240817", "$9$a/b.c==", "my-secret-key", "pässwörd"] {
                let fill = |text| form.replace('@', text).replace("<at>", "@");
                let line = fill(secret);
                let shown = grammar(platform).hide_secrets(&line);
                if shown != fill(Secrets::MASK) {
                    wrong.push(format!("{platform}: {shown}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_secret_of_several_words_is_hidden_whole() {
    for (line, shown) in [
        ("enable secret correct horse battery", "enable secret ********"),
        ("password 0 key to the door", "password 0 ********"),
        ("tacacs-server key 7 \"open port 7\"", "tacacs-server key 7 ********"),
        ("key 0abc 0 Hush-1 fallback", "key ********"),
        ("ntp authentication-key 1 md5 1234 7", "ntp authentication-key 1 md5 ********"),
        ("snmp-server host 192.0.2.1 ver 2c Hush-1", "snmp-server host 192.0.2.1 ********"),
        ("description a\nenable secret Hush-1", "description a\nenable secret ********"),
    ] {
        assert_eq!(grammar("ios").hide_secrets(line), shown);
    }
}

#[test]
fn a_line_without_a_secret_stays_readable() {
    for platform in ["ios", "nxos", "eos", "frr"] {
        for line in WITHOUT_SECRETS.lines() {
            assert_eq!(grammar(platform).hide_secrets(line), line);
        }
    }
}

#[test]
fn secrets_are_hidden_in_all_output_and_ordinary_words_only_in_their_line() {
    let user = "snmp-server user ann ops v3 auth sha Hush-auth-1 priv aes 128 Hush-priv-2";
    assert_eq!(filtered(user, "Hush-auth-1, Hush-priv-2"), "********, ********");
    assert_eq!(filtered("standby 1 authentication md5 key-string Hush-key-1 timeout 30", "Hush-key-1"), "********");
    let community = "snmp-server community internal RO";
    assert_eq!(filtered(community, "an internal error"), "an internal error");
    assert_eq!(filtered(community, community), "snmp-server ******** RO");
    assert_eq!(filtered("password expiration disabled", "expiration is disabled"), "expiration is disabled");
}

#[test]
fn a_changed_secret_shows_as_a_changed_line() {
    let config = |first: &str| {
        let text = format!("line con 0\n password {first}\nline vty 0 4\n password walnut\n");
        DeviceConfig::from_printed(Platform::named("ios").unwrap(), text)
    };
    let (before, after) = (config("walnut"), config("quince"));
    assert_eq!(
        before.display_before(&after),
        "line con 0\n password ******** (old)\nline vty 0 4\n password ********\n"
    );
    assert_eq!(before.display_before(&before), after.display());
}
