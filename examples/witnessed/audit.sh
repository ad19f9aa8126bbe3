#!/bin/bash
# An audit from start to end on one machine, and then a rewriting of history with the real key, which is caught.
# Run it in an empty folder. It needs openssl, and Governed with the extras `server` and `timestamps`.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
top=$PWD
step() { printf '\n== %s\n' "$*"; }
url_in() { for _ in {1..600}; do grep -o 'http://[0-9.:]*' "$1" && return; sleep 0.1; done; cat "$1" >&2; false; }

# The auditor has a folder of their own, and none of the operator's variables.
auditor() { (cd "$top/auditor" && env -i PATH="$PATH" "$@"); }

step "Someone else runs a witness and a timestamp authority"
mkdir operator operator/notes witness authority auditor
governed keygen operator/ledger.key > /dev/null
governed keygen witness/witness.key > /dev/null
touch witness/log authority/log
governed witness serve witness/memory --key witness/witness.key --enrol operator/ledger.key.pub --port 0 2> witness/log &
servers=($!)
(cd authority && exec python "$here/authority.py" > log 2>&1) &
servers+=($!)
trap 'kill "${servers[@]}"' EXIT
witness=$(url_in witness/log)
authority=$(url_in authority/log)
cp operator/ledger.key.pub witness/witness.key.pub authority/root.pem auditor

step "The operator runs an agent"
cd operator
echo "A widget costs 5." > notes/prices.md
run() {
    governed run "$here/agent.yaml" "What does it cost?" --principal "{\"id\": \"$1\"}" \
        --ledger ledger --key ledger.key "${@:2}"
}
run ana --witness "$witness" --timestamps "$authority"
run bo --witness "$witness" --timestamps "$authority"

step "The auditor gets the witness's list, and then a bundle"
auditor governed witness list "$witness" -o seen
governed ledger bundle ledger --key ledger.key.pub -o ../auditor/evidence.zip

step "The auditor checks it, and draws a sample"
third_parties=(--witness-key witness.key.pub --witnessed seen)
auditor governed ledger audit evidence.zip --key ledger.key.pub "${third_parties[@]}" --tsa-root root.pem
auditor governed ledger sample evidence.zip --table calls --size 2 --seed "first quarter" -o sample.json
auditor governed ledger check-proof sample.json --key ledger.key.pub | grep '^ok'

step "So does the verifier inside it, and openssl"
auditor python -m zipfile --extract evidence.zip inside
auditor python -I inside/verify_ledger.py evidence.zip ledger.key.pub "${third_parties[@]}"
for token in ../auditor/inside/ledgers/*/vouchers/*/*.tsr; do
    openssl ts -verify -data "${token%.tsr}.note" -in "$token" -CAfile ../auditor/root.pem 2> /dev/null
done

step "The operator removes the denials, signs again with the real key, and works on"
python "$here/rewrite.py" ledger
rm -r ledger/vouchers
governed ledger seal ledger --key ledger.key > /dev/null
run cy
governed ledger bundle ledger --key ledger.key.pub -o ../auditor/forged.zip

step "The operator's signature holds"
auditor governed ledger verify forged.zip --key ledger.key.pub

step "The witness saw something else"
status=0
auditor governed ledger verify forged.zip --key ledger.key.pub "${third_parties[@]}" || status=$?
test "$status" = 1
echo "Caught."
