# A post-renderer that passes a release's manifest through each kustomization in the directory `stages` beside it.
# Its arguments say what happens to the hooks, which only Helm 4 sends, and then name the command that builds.
# shellcheck shell=sh
set -eu
hooks=$1 program=$2 verb=$3 here=${0%/*}
work=$(mktemp -d "$here/run.XXXXXX")
trap 'rm -rf "$work"' EXIT
: >"$work/hooks"
: >"$work/objects"

work=$work hooks=$hooks awk '
    function flush() {
        printf "%s", document > (ENVIRON["work"] (is_hook && ENVIRON["hooks"] != "combined" ? "/hooks" : "/objects"))
        document = ""
        is_hook = 0
    }
    /^---( |$)/ { flush() }
    /^[^ #]/ { is_in_metadata = /^(["\047]?metadata["\047]? *:|[{])/ }
    is_in_metadata && !/^ *#/ && /[ {,]["\047]?helm\.sh\/hook["\047]? *:/ { is_hook = 1 }
    { document = document $0 "\n" }
    END { flush() }
'

build() {
    for stage in "$here"/stages/*; do
        cp "$stage" "$work/kustomization.yaml"
        mv "$1" "$work/manifest.yaml"
        "$program" "$verb" "$work" >"$1"
    done
}

build "$work/objects"
if [ "$hooks" = separate ]; then
    build "$work/hooks"
fi
# Helm refuses an empty answer, and a chart may have no objects.
for part in objects hooks; do
    echo ---
    cat "$work/$part"
done
