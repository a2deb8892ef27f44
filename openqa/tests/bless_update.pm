# The new version boots while the switch is down. It waits, keeps its way back, and is blessed when the link returns.
# It has rotated the update key.
use Mojo::Base 'FastIOV::Update', -signatures;
use FastIOV::Machine 'set_link';

sub run ($self, @) {
    my ($old, $new) = ($self->this_version, $self->next_version);
    set_link(0);
    $self->type_line('systemctl reboot');
    $self->await_login($new);
    $self->output_of('until journalctl --boot --unit fastiov-trial --grep "no PF has a link"; do sleep 1; done');
    $self->expect_refusal(q{}, 'fastiovctl update apply --allow-older /run/releases/this', "$new is not blessed yet");
    $self->expect_slots('trial', "$new counted", "$old good");

    set_link(1);
    $self->expect_running;
    $self->expect_text('the trial', $self->output_of('journalctl --boot --unit fastiov-trial'), 'has started a pod, and is blessed');
    $self->expect_slots('idle', "$new good", "$old good");
    $self->expect_equal('what the probe left', $self->output_of('crictl pods --quiet --namespace fastiov-probe'), q{});
    $self->expect_state_kept;
    $self->expect_refusal(q{}, 'fastiovctl update apply /run/releases/this', "$old is older than the running $new");
    my $retired = 'mkdir /run/retired; cd /run/retired; ln -s ../releases/this/SHA256SUMS .; ln -s ../releases/retired.gpg SHA256SUMS.gpg';
    $self->expect_refusal($retired, 'fastiovctl update check /run/retired', 'signed by no key that this node trusts');
    return;
}

1;
