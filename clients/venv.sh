# Sourced from the repository's root. Puts the pinned Python tools first on PATH, from a venv under target/.
venv=$PWD/target/clients-venv
if ! cmp -s clients/python/requirements-dev.txt "$venv/installed.txt"; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r clients/python/requirements-dev.txt
    cp clients/python/requirements-dev.txt "$venv/installed.txt"
fi
export PATH=$venv/bin:$PATH
