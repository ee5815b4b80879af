// A box for an id. It offers the next one, until the user types another, which then outlasts a reload.

export class IdBox {
  #input;
  #offered = "";

  constructor(input) {
    this.#input = input;
    input.value = this.#typed ?? "";
    input.oninput = () => (sessionStorage[input.id] = input.value);
    input.onfocus = () => this.#typed === null && input.select();
    input.onblur = () => input.value === "" && this.#forget();
  }

  get #typed() {
    return sessionStorage.getItem(this.#input.id);
  }

  offer(id) {
    this.#offered = id;
    if (this.#typed !== null || this.#input.value === id) return;
    this.#input.value = id;
    if (document.activeElement === this.#input) this.#input.select();
  }

  // Empties the box for the next id. If `send` fails, a typed id comes back, unless another has been typed since.
  async use(send) {
    const [id, typed] = [this.#input.value, this.#typed];
    this.#forget();
    if ((await send(id)) || typed === null || this.#typed !== null) return;
    this.#input.value = sessionStorage[this.#input.id] = typed;
  }

  #forget() {
    sessionStorage.removeItem(this.#input.id);
    this.offer(this.#offered);
  }
}
