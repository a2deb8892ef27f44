# The next version starts no pod, panics or hangs. Each time, the node comes back by itself and says why.
use Mojo::Base 'FastIOV::Update', -signatures;

# A unit on the state partition makes the fault, in the next version only.
sub plant ($self, $fault) {
    my $version = $self->next_version;
    $self->output_of(<<~"END");
        cat >/var/lib/fault <<'FAULT'
        $fault
        FAULT
        cat >/etc/systemd/system/fault.service <<UNIT
        [Unit]
        ConditionOSRelease=IMAGE_VERSION=$version
        Before=fastiov-trial-ready.target
        [Service]
        Type=oneshot
        ExecStart=sh /var/lib/fault
        [Install]
        WantedBy=multi-user.target
        UNIT
        systemctl enable --no-reload fault
        END
    return;
}

sub expect_return ($self, $reason) {
    my ($old, $new) = ($self->this_version, $self->next_version);
    $self->await_boot($old);
    $self->expect_slots('idle', "$old good", "$new bad");
    $self->expect_text('the report', $self->output_of('journalctl --boot --unit fastiov-update-report'), "$new was given up, because $reason");
    return;
}

sub update_unattended ($self) {
    my $source = $self->source;
    $self->plant('mount --bind /usr/bin/false /usr/lib/fastiov/qemu');
    $self->output_of(<<~"END");
        cp /etc/fastiov/node.toml /var/lib/manual.toml
        cat /var/lib/manual.toml - <<TOML | fastiovctl config apply -
        [update]
        source = "$source"
        automatic = true
        random_delay = "2s"
        reboot_window = "00:00-24:00"
        TOML
        END
    $self->expect_return('its probe pod did not start');
    $self->output_of('until journalctl --boot --unit fastiov-update --grep "was given up"; do sleep 1; done');
    $self->expect_slots('idle', $self->this_version . ' good', $self->next_version . ' bad');
    $self->output_of('fastiovctl config apply /var/lib/manual.toml; ! systemctl is-active fastiov-update.timer');
    return;
}

sub update_by_hand ($self, $fault, $reason) {
    $self->plant($fault);
    $self->stage('--retry');
    $self->type_line('systemctl reboot');
    $self->expect_return($reason);
    return;
}

sub run ($self, @) {
    $self->update_unattended;

    # The first panic stands still, so that only the watchdog can end it.
    $self->update_by_hand(<<~'END', 'its kernel panicked: sysrq triggered crash');
        sysctl kernel.panic=1
        if mkdir /var/lib/froze; then
            busctl set-property org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager RuntimeWatchdogUSec t 10000000
            sysctl kernel.panic=0
        fi
        sync; echo c >/proc/sysrq-trigger
        END

    my $deadline = '/etc/systemd/system/fastiov-trial-ready.target.d';
    # This stays for the trials that follow, which show that a sound boot meets it.
    my $seconds = 2 * $self->kept('figures')->{boot_s};
    $self->output_of("mkdir $deadline; printf '[Unit]\\nJobTimeoutSec=$seconds\\n' >$deadline/short.conf");
    $self->update_by_hand('sleep infinity', 'it did not finish booting in 3 tries');
    $self->output_of('systemctl disable --no-reload fault');
    $self->expect_state_kept;
    return;
}

1;
