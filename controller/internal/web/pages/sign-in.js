// Trades the token in the link's fragment for a cookie, and opens the dashboard.
async function signIn() {
  const token = location.hash.slice(1);
  history.replaceState(null, '', location.pathname);
  const outcome = document.getElementById('outcome');
  try {
    const answer = await fetch('/sign-in', { method: 'POST', headers: { Authorization: `Bearer ${token}` } });
    if (answer.ok) {
      location.replace('/');
    } else {
      outcome.textContent = `Not signed in: ${(await answer.json()).message}.`;
    }
  } catch (error) {
    outcome.textContent = `Not signed in: the controller did not answer (${error.message}). Open the link again.`;
  }
}

// A second link that is opened in this tab changes only the fragment.
addEventListener('hashchange', signIn);
signIn();
