# A dedicated pod is saved, the node updates, and the pod counts on at its old address, which no new pod has taken meanwhile.
use Mojo::Base 'FastIOV::Update', -signatures;

sub run ($self, @) {
    my $pod = $self->kept('pod');
    my $boot = $self->output_of("crictl exec $pod->{container_id} cat /proc/sys/kernel/random/boot_id");
    $self->output_of("fastiovctl checkpoint $pod->{sandbox_id} /var/lib/pod.checkpoint");
    $self->stage;
    $self->type_line('systemctl reboot');
    $self->await_boot($self->next_version);
    $self->expect_slots('idle', $self->next_version . ' good', $self->this_version . ' good');
    $self->make_peer;

    my $other = $self->json_of(q{echo '{"pods": 1, "memory_mib": 64, "script": "echo ready"}' | labtool burst})->[0];
    $self->expect_equal('the failure of a new pod', $other->{error} // q{}, q{});
    $self->expect_equal('it has the address of the saved one', 0 + ($other->{ip} eq $pod->{ip}), 0);

    my $sandbox = $self->json_of('fastiovctl restore --json /var/lib/pod.checkpoint')->{sandbox_id};
    my $container = $self->output_of("crictl ps --quiet --pod $sandbox");
    $self->expect_equal("the guest's boot", $self->output_of("crictl exec $container cat /proc/sys/kernel/random/boot_id"), $boot);
    $self->output_of("ip netns exec peer /var/tmp/busybox ping -c 1 -W 120 $pod->{ip}");
    my $counted = $self->output_of("crictl exec $container tail -1 /count") + 2;
    $self->output_of("until [ \$(crictl logs $container | wc -l) -ge $counted ]; do sleep 1; done");
    for my $source ("logs $container", "exec $container cat /count") {
        $self->expect_equal($source, $self->output_of("crictl $source | sed -n 1,${counted}p"), join "\n", 1 .. $counted);
    }
    my $skew = $self->output_of("echo \$((\$(date +%s) - \$(crictl exec $container date +%s)))");
    $self->expect_equal("the guest's clock is behind the host's", 0 + ($skew > 1), 0);
    return;
}

1;
