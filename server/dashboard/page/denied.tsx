import type { JSX } from 'preact';
import type { RuleId } from '../../../proto/gen/weir/v1/admin.js';
import { visible } from './format.js';
import { KeyText, type RuleKey } from './key-text.js';
import { Dialog } from './parts.js';
import { mayEdit } from './rights.js';
import type { RulesInForce, Snapshot } from './snapshot.js';

/** Refusals by a `deny` list are counted under the policy's name. */
export function isDenial({ document: { limits = {}, policies = {} } }: RulesInForce, { rule }: RuleKey): boolean {
  return Object.hasOwn(policies, rule) && !Object.hasOwn(limits, rule);
}

interface DeniedProps extends Pick<Snapshot, 'status'> {
  id: RuleKey;
  onEdit(id: RuleId): void;
  onClose(): void;
}

/** Stands in for the inspector, since a denied sender has no counter to show. */
export function Denied({ id: { rule, key }, status, onEdit, onClose }: DeniedProps): JSX.Element {
  const title = (
    <>
      <span class="muted">{visible(rule)} /</span> <KeyText text={key} />
    </>
  );
  function edit(): void {
    onClose();
    onEdit({ section: 'policies', name: rule });
  }
  return (
    <Dialog title={title} onClose={onClose}>
      <p>
        <b>{visible(rule)}</b> is a policy. It refuses the senders on its <span class="key">deny</span> list before any
        limit is asked, so there is no usage to show or reset.
      </p>
      {mayEdit(status, rule) && (
        <p>
          <button type="button" onClick={edit}>
            Edit the policy
          </button>
        </p>
      )}
    </Dialog>
  );
}
