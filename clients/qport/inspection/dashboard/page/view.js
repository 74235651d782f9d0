// The address holds all that the user has chosen, as #TABLE?NAME=VALUE, so Back and links work.

export function chosenTable() {
  return location.hash.slice(1).split("?")[0];
}

export function choices() {
  return new URLSearchParams(location.hash.slice(1 + chosenTable().length));
}

export const choice = (name) => choices().get(name) ?? "";

/** Go to the view with these changes. A value may be a list, and an empty one is left out. */
export function choose(changes, { replace = false } = {}) {
  const query = choices();
  for (const [name, values] of Object.entries(changes)) {
    query.delete(name);
    for (const value of [values].flat().filter(Boolean)) query.append(name, value);
  }
  location[replace ? "replace" : "assign"](`#${chosenTable()}${query.size ? `?${query}` : ""}`);
}
