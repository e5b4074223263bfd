#!/usr/bin/env bash
# Turns a copy of this machine into the dnf host. `box/init` runs it inside that copy, in the directory with the packages.
set -euo pipefail

# Only the files are needed, and dpkg would take ten times as long.
for file in *.deb; do dpkg-deb --fsys-tarfile "$file" | tar -x --keep-directory-symlink -C /; done
mkdir -p /etc/rpm /etc/dnf/vars /etc/yum.repos.d
# Debian keeps rpm's database in the home directory.
echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
echo 9 >/etc/dnf/vars/releasever
printf '[main]\ngpgcheck=1\nbest=True\nskip_if_unavailable=False\nclean_requirements_on_remove=True\n' >/etc/dnf/dnf.conf
# With these, the fact `pkg_mgr` is `dnf`.
rm -f /etc/os-release /etc/lsb-release /etc/debian_version
printf 'NAME="AlmaLinux"\nID="almalinux"\nVERSION_ID="9.0"\n' >/etc/os-release
echo 'AlmaLinux release 9.0' >/etc/redhat-release

mkdir -p /srv/rpms/{lab,signed,extra}
cd /srv/rpms
export GNUPGHOME=/tmp/gnupg
mkdir -m 700 "$GNUPGHOME"
gpg --quiet --batch --passphrase '' --quick-gen-key lab@example.com rsa2048 sign never
gpg --armor --export >key.asc

package() { # REPOSITORY NAME VERSION [HEADERS] [SCRIPTLETS] [CONFIGURATION FILE]
  local file=${6:-/usr/share/lab/$2}
  cat >/tmp/lab.spec <<END
Name: $2
Version: $3
Release: 1
Summary: A package of the lab
License: MIT
BuildArch: noarch
AutoReq: no
$(printf %b "${4:-}")
%description
%install
mkdir -p %{buildroot}${file%/*} && echo $3 >%{buildroot}$file
$(printf %b "${5:-}")
%files
${6:+%config }$file
END
  rpmbuild --quiet -bb --nodeps --define '_topdir /tmp/rpmbuild' --define "_rpmdir $PWD/$1" \
    --define '_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' --define '__os_install_post %{nil}' \
    --define '_buildhost lab' /tmp/lab.spec
}

for version in 1.0 2.0; do
  package lab alpha $version
  package lab alpha-extra $version
  package lab epoch $version 'Epoch: 1'
  package lab configured $version '' '' /etc/configured.conf
  package lab kernel-modules $version 'Provides: installonlypkg(kernel-module)' '' /usr/lib/modules/$version
done
for name in base member oldname oldtool a-package-with-a-very-long-name-that-wraps-the-table-of-dnf-for-sure; do
  package lab $name 1.0
done
package lab needy 1.0 'Requires: base'
package lab provider 1.0 'Provides: virtual-thing'
package lab orphan 1.0 'Requires: nothing-has-this'
package lab rival 1.0 'Conflicts: alpha'
package lab newname 2.0 'Obsoletes: oldname < 2.0\nProvides: oldname = 2.0'
package lab newtool 1.0 'Obsoletes: oldtool < 2'
package lab scriptfail 1.0 '' '%pre -p <lua>\nerror("no")'
package lab postfail 1.0 '' '%post -p <lua>\nerror("no")'
package extra spare 1.0
package signed agent 1.0
package signed unsigned 1.0
rpmsign --define '_gpg_name lab@example.com' --define '__gpg /usr/bin/gpg' --addsign signed/agent-*.rpm >/dev/null

cat >/tmp/comps.xml <<'END'
<comps><group><id>labgroup</id><name>Lab Group</name>
<packagelist><packagereq type="mandatory">member</packagereq></packagelist></group></comps>
END
createrepo_c --quiet --no-database --groupfile /tmp/comps.xml lab
for name in signed extra; do createrepo_c --quiet --no-database $name; done
gpg --armor --detach-sign signed/repodata/repomd.xml
gpgconf --kill gpg-agent

cat >/etc/yum.repos.d/lab.repo <<'END'
[lab]
name=lab
baseurl=file:///srv/rpms/lab
gpgcheck=0

[extra]
name=extra
baseurl=file:///srv/rpms/extra
gpgcheck=0
enabled=0

[signed]
name=signed
baseurl=file:///srv/rpms/signed
gpgcheck=1
repo_gpgcheck=1
gpgkey=file:///srv/rpms/key.asc
enabled=0
END
rpm --initdb
