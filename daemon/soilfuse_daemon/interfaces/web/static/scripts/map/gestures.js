// Dragging, pinching, the wheel and the keys, as `pan(x, y)`, `zoom(factor, x, y)` and `tap(x, y)`.

const TAP_PX = 10; // a gloved finger on a rough track moves this much
const KEY_PX = 60;
const KEYS = { ArrowLeft: [KEY_PX, 0], ArrowRight: [-KEY_PX, 0], ArrowUp: [0, KEY_PX], ArrowDown: [0, -KEY_PX] };
const ZOOM_KEYS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };

export function watchGestures(element, { pan, zoom, tap }) {
  const fingers = new Map();
  let isDragging = false;

  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    fingers.set(event.pointerId, [event.offsetX, event.offsetY]);
    isDragging = fingers.size > 1;
  };

  element.onpointermove = ({ pointerId, offsetX: x, offsetY: y }) => {
    if (!fingers.has(pointerId)) return;
    const [lastX, lastY] = fingers.get(pointerId);
    isDragging ||= Math.hypot(x - lastX, y - lastY) > TAP_PX;
    if (!isDragging) return;
    const other = [...fingers].find(([id]) => id !== pointerId)?.[1];
    pan((x - lastX) / fingers.size, (y - lastY) / fingers.size);
    if (other) {
      const [before, now] = [Math.hypot(lastX - other[0], lastY - other[1]), Math.hypot(x - other[0], y - other[1])];
      if (before > 0 && now > 0) zoom(now / before, (x + other[0]) / 2, (y + other[1]) / 2);
    }
    fingers.set(pointerId, [x, y]);
  };

  element.onpointerup = (event) => {
    if (fingers.delete(event.pointerId) && !isDragging) tap(event.offsetX, event.offsetY);
  };
  element.onpointercancel = (event) => fingers.delete(event.pointerId);

  element.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      zoom(2 ** (-Math.max(Math.min(event.deltaY, 150), -150) / 300), event.offsetX, event.offsetY);
    },
    { passive: false },
  );

  element.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    if (event.key in KEYS) pan(...KEYS[event.key]);
    else if (event.key in ZOOM_KEYS) zoom(ZOOM_KEYS[event.key]);
    else return;
    event.preventDefault();
  };
}
